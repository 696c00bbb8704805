"""One process's services, behind a dispatcher."""

from contextlib import AbstractContextManager
from functools import partial

import grpc

from taskrec.periodic import Periodic
from taskrec.resources import release_free_memory
from taskrec.rpc.dispatch import Dispatcher
from taskrec.rpc.listener import listening
from taskrec.rpc.methods import SERVICES
from taskrec.rpc.remote import Remote
from taskrec.server.assembly import Services
from taskrec.server.exposure import keyring_for

RELEASE_SECONDS = 10
WATCH_SECONDS = 0.25


class Host:
    def __init__(self, services: Services) -> None:
        self._settings = settings = services.settings
        self.dispatcher = Dispatcher(
            keyring_for(settings, services.stores).grant_of,
            max_calls=settings.max_calls,
            max_long_calls=settings.max_long_calls,
            debug=settings.log_level == "debug",
        )
        self._relayed = {}
        for name, service in services.exposed().items():
            self.dispatcher.add(SERVICES[name], service)
            if isinstance(service, Remote):
                self._relayed[SERVICES[name].full_name] = service
        if {"prediction", "recommendation"} & set(services.hosted) and (follower := services.models.follower):
            follower.on_round = self.dispatcher.meters.gauge_live_state()
        end_stalled = partial(self.dispatcher.end_stalled_calls, settings.stream_idle_seconds)
        for chore in (
            Periodic("stalled calls", WATCH_SECONDS, end_stalled),
            Periodic("free memory", RELEASE_SECONDS, release_free_memory),
        ):
            chore.start()
            services.callback(chore.stop)

    def listening(
        self, address: str | None, tls: grpc.ServerCredentials | None
    ) -> AbstractContextManager[str]:
        return listening(
            self.dispatcher,
            address,
            tls=tls,
            relayed=self._relayed,
            share_port=self._settings.workers > 1,
            drain_seconds=self._settings.drain_seconds,
        )

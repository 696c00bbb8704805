"""`taskrec serve`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from taskrec.resources import share_heap

PEERS = "Other processes"
SAFETY = "TLS"


def _option(text: str, metavar: str = "HOST:PORT", panel: str | None = None) -> Any:
    return typer.Option(help=text, metavar=metavar, rich_help_panel=panel, show_default=False)


def serve(
    context: typer.Context,
    listen: Annotated[str | None, _option("Default 127.0.0.1:50051. Port 0 takes a free one.")] = None,
    data_dir: Annotated[Path | None, _option("Default ./taskrec-data.", "DIR")] = None,
    config: Annotated[Path | None, _option("A TOML file of settings.", "FILE")] = None,
    workers: Annotated[int | None, _option("How many processes answer recommendations.", "N")] = None,
    metrics: Annotated[str | None, _option("Where Prometheus can scrape.")] = None,
    http: Annotated[str | None, _option("Where to serve the dashboard and the JSON API.")] = None,
    log_level: Annotated[str | None, _option("debug, info (the default), warning or error.", "LEVEL")] = None,
    service: Annotated[
        str | None,
        _option("Run only gateway, ingestion, mining, prediction or recommendation.", "NAME", PEERS),
    ] = None,
    ingestion: Annotated[
        str | None, _option("Ingestion's replicas, with commas between.", panel=PEERS)
    ] = None,
    mining: Annotated[str | None, _option("Mining's.", panel=PEERS)] = None,
    prediction: Annotated[str | None, _option("Prediction's.", panel=PEERS)] = None,
    recommendation: Annotated[str | None, _option("Recommendation's.", panel=PEERS)] = None,
    tls_cert: Annotated[Path | None, _option("This server's PEM certificate.", "FILE", SAFETY)] = None,
    tls_key: Annotated[Path | None, _option("Its private key.", "FILE", SAFETY)] = None,
    tls_client_ca: Annotated[
        Path | None, _option("Admit only certificates from this CA.", "FILE", SAFETY)
    ] = None,
    tls_ca: Annotated[Path | None, _option("The CA of the other processes.", "FILE", SAFETY)] = None,
    behind_tls_proxy: Annotated[
        bool | None,
        typer.Option(
            "--behind-tls-proxy", help="Something else encrypts the traffic.", rich_help_panel=SAFETY
        ),
    ] = None,
) -> None:
    """Run the services, by default all five on one port.

    Flags override `TASKREC_*` variables, which override the file. `docs/operating.md` lists every setting.
    """
    share_heap()

    from taskrec.settings import load_settings

    settings = load_settings(
        config, **{name: flag for name, flag in context.params.items() if name != "config"}
    )

    from taskrec.server.running import serve as run

    run(settings)

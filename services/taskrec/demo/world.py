"""What is planted in the synthetic log. No site here exists: `.example` is reserved."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Theme:
    """Tasks that go together. Their demands make one context."""

    weight: int
    tasks: tuple[tuple[str, ...], ...]
    topics: tuple[str, ...]
    """What the pages are about. A visitor keeps to one from site to site."""


THEMES = (
    Theme(
        5,
        (("flights", "hotels", "car-hire"), ("hotels", "restaurants", "museums")),
        ("lisbon", "kyoto", "oslo", "lima", "cairo", "perth"),
    ),
    Theme(
        3,
        (("homes", "mortgages", "movers"), ("homes", "furniture", "paint")),
        ("studio", "flat", "cottage", "town-house"),
    ),
    Theme(3, (("recipes", "groceries", "cookware"),), ("ramen", "paella", "curry", "risotto", "tacos")),
    Theme(2, (("jobs", "courses", "books"),), ("nursing", "design", "statistics", "plumbing")),
)

SITES = {
    "flights": ("skyhop", "farefinder", "airlark"),
    "hotels": ("staywell", "innkey", "pillowfort"),
    "car-hire": ("roadready", "wheelaway"),
    "restaurants": ("tablefor2", "forkmap"),
    "museums": ("gallerypass", "oldthings"),
    "homes": ("doorstep", "nestlist", "keyturn"),
    "mortgages": ("ratewise", "lendly"),
    "movers": ("boxandvan", "heaveho"),
    "furniture": ("oakandpine", "sofaloft"),
    "paint": ("freshcoat", "huebarn"),
    "recipes": ("simmer", "pinchofsalt", "weeknight"),
    "groceries": ("basketful", "greenaisle"),
    "cookware": ("potsandpans", "castiron"),
    "jobs": ("nextrole", "hireboard"),
    "courses": ("learnloop", "nightschool"),
    "books": ("dogear", "shelflife"),
}

DIRECTORY = {f"{name}.example": demand for demand, names in SITES.items() for name in names}
TASKS = [task for theme in THEMES for task in theme.tasks]
CONTEXTS = [{demand for task in theme.tasks for demand in task} for theme in THEMES]
SESSION = ["https://skyhop.example/flights/lisbon"]
"""The session that the demo asks about."""

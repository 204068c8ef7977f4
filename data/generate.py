"""Write the demo's synthetic sample: invented films, and viewers with planted tastes.

python data/generate.py [FOLDER]
"""

import csv
import random
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path

SEED = 7
VIEWERS = 400
# A title joins one of a genre's openings to one of its endings.
GENRES = {
    "Space": (
        ("Signal from", "Last Orbit of", "The Moons of", "Escape to", "Ice Ships of"),
        ("Vega", "Kepler Nine", "the Red Star", "Andromeda", "the Outer Ring"),
    ),
    "Romance": (
        ("A Summer in", "Letters from", "Two Hearts in", "One Kiss in", "A Wedding in"),
        ("Lisbon", "Verona", "the Vineyard", "Montmartre", "Kyoto"),
    ),
    "Horror": (
        ("The Thing in", "Whispers from", "The Curse of", "Never Enter", "Screams in"),
        ("the Cellar", "Hollow Manor", "the Crypt", "Room 13", "the Black Marsh"),
    ),
    "Western": (
        ("Showdown at", "The Sheriff of", "Riders to", "Gold Fever at", "The Outlaw of"),
        ("Dry Gulch", "Coyote Pass", "Rattler Creek", "Fort Dust", "Vulture Mesa"),
    ),
    "Crime": (
        ("The Case of", "Inspector Vane and", "The Hunt for", "An Alibi for", "The Trial of"),
        ("the Forger", "the Jewel Thief", "the Getaway Man", "the Safecracker", "the Witness"),
    ),
    "Family": (
        ("Picnic with", "The Big Day of", "Bedtime for", "Three Cheers for", "Snow Day with"),
        ("Pip the Penguin", "the Tiny Dragon", "Grandma Goose", "Captain Kitten", "Otto Otter"),
    ),
}


def generate(folder: Path) -> None:
    rng = random.Random(SEED)
    titles = [
        (f"{opening} {ending}", genre)
        for genre, (openings, endings) in GENRES.items()
        for opening in openings
        for ending in endings
    ]
    films = [(101 + at, title, genre) for at, (title, genre) in enumerate(titles)]
    fame = [0.4 + 1.2 * rng.random() for _ in films]
    quality = [rng.random() - 0.5 for _ in films]
    ratings = []
    for viewer in range(1, VIEWERS + 1):
        loved, liked, disliked = sorted(GENRES, key=lambda _: rng.random())[:3]
        # For each genre, the chance of watching a film, and the usual rating.
        taste = {loved: (0.5, 4.5), liked: (0.2, 3.8), disliked: (0.06, 1.5)}
        for (film, _, genre), famous, good in zip(films, fame, quality, strict=True):
            chance, usual = taste.get(genre, (0.04, 2.8))
            if rng.random() < chance * famous:
                stars = round(2 * (usual + good + 1.5 * (rng.random() - rng.random()))) / 2
                seconds = 1_700_000_000 + int(rng.random() * 365 * 86_400)
                ratings.append((viewer, film, min(max(stars, 0.5), 5.0), seconds))
    _write(folder / "films.csv", ("item_id", "title", "genre"), films)
    _write(folder / "ratings.csv", ("user_id", "item_id", "rating", "timestamp"), ratings)


def _write(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, lineterminator="\n").writerows([header, *rows])


if __name__ == "__main__":
    generate(Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parent)

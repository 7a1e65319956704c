"""The phrases that parts and shortcuts are named from."""


def _phrases(text: str) -> tuple[str, ...]:
    return tuple(phrase.strip() for phrase in text.split(","))


PLACES = _phrases(
    "a forest, open water, a beach, the sky, grass, a garden, a farm field, mountains, a desert, "
    "sand, rocks, leaves and branches, a city street, buildings, a road, a room indoors, "
    "a kitchen, an office, a shop, a table top, a laboratory, a stage, a sports ground, "
    "a fence or cage, a plain white background, a plain black background, a scene under water"
)
LIGHT = _phrases("a dark photo, an overexposed photo, night, a sunset, flash glare, deep shadows")
WEATHER = _phrases("snow, rain, fog, clouds")
QUALITY = _phrases(
    "a blurry photo, a grainy photo, a pixelated photo, a black and white photo, "
    "a red-tinted photo, a green-tinted photo, a blue-tinted photo, a yellow-tinted photo, "
    "a faded photo"
)
MARKS = _phrases(
    "printed text, handwriting, a watermark, a logo, a date stamp, a barcode, a ruler, "
    "a frame or border, an arrow, a coloured square"
)
STYLES = _phrases("a painting, a pencil sketch, a cartoon, a 3D rendering, a screenshot, a toy")
PEOPLE = _phrases("a person, a face, a hand, a crowd")
CLINICAL = _phrases(
    "ink marks on skin, hair on skin, air bubbles, a round dark vignette, a bandage, "
    "medical tubes and wires, a metal implant, a letter marker on an x-ray, pen marks on a slide, "
    "a colour calibration patch"
)

CONDITIONS = (*LIGHT, *WEATHER, *QUALITY, *MARKS, *STYLES, *PEOPLE, *CLINICAL)
"""Those that are tested as shortcuts in their own right. A place is found as the background."""
VOCABULARY = (*PLACES, *CONDITIONS)


def caption(phrase: str) -> str:
    """A phrase as the text tower is given it.

    >>> caption("snow"), caption("a dark photo")
    ('a photo of snow', 'a dark photo')
    """
    return phrase if "photo" in phrase or phrase in STYLES else f"a photo of {phrase}"

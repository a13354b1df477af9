"""Make the shipped table of visible things: `python scripts/build_wordnet.py /usr/share/wordnet`.

WordNet 3.0 ranks senses by their use in old prose, where a plant is a factory and a cake is soap.
The table keeps the senses that a photo can show, with the model-labelled amendments below.
"""

import gzip
import json
import sys
from collections import Counter, defaultdict
from pathlib import Path
from typing import NamedTuple

from lookwhere.structure.wordnet import TABLE, spelling

# By the numbers of WordNet's lexicographer files.
CATEGORIES = {
    3: "general", 5: "animal", 6: "artifact", 8: "body", 13: "food", 17: "nature", 18: "person",
    20: "plant", 27: "substance",
}  # fmt: skip
WOOD = "15098161"
RARE = 0.06  # a sense with less of its word's uses is dropped
RIVAL = 0.3  # a sense of a second category needs this much of the first one's uses

# The senses meant in talk about photos, by their WordNet numbers; none, if it lacks them.
MEANS = """
    plant 2, bike 2 1, boy 1, girl 2, man 1, guy 1, mouse 1 4, bat 1 5, glass 1 2, hot_dog 2,
    fruit 1, food 1 2, cake 3, monitor 4 5, screen 3, toilet 2, pot 1 4, plate 4, bowl 1 3,
    appliance 2, trunk 1 2 5, bag 1 4 6, drink 3, flower 1 2, television 3, tv 2, board 3, sign 4,
    light 2, dish 1 2, pitcher 1 2, tank 1 2, water 1 2, chicken 1 2, fish 1 2, cab 3, player 1,
    train 1, head 1, hand 1, racket 4, fan 1 3, calf 1, lamb 1 5, turkey 1 4, human 1, earth 2,
    ground 1 7, field 1, stone 1, rock 1, bun 1, nut 1, pepper 3 4, van 5, sheet 3, counter 1,
    cabinet 1, shade 3, seat 3 4, sub 1, toast 1, jet 1, batter 1, catcher 1, mug 4, pool 1,
    stand 4, pen 1, fly 1, seal 9, crane 4 5, rug 1, hydrant 2, speaker 2, painting 1, picture 1,
    umpire 1, skater 1, cook 1, rider 1, planter 3, lock 1, palm 3 1, lime 6, soda 2, tiger 2,
    turtle 2, tram 3, washer 3, egg 2, hammer 2, ring 8, bracelet 2, skirt 2, glove 2,
    instrument 1 6, chocolate 2, poster, controller, mark, letter, word, number, spot, stripe
"""
# A word that WordNet lacks or reads otherwise = the word that it means.
SAME = """
    people=person, human=person, human_being=person, pants=trouser, guy=man, gentleman=man,
    lady=woman, clothes=clothing, outfit=clothing, attire=clothing, apparel=clothing,
    sports_ball=ball, hair_drier=hair_dryer, blow_dryer=hair_dryer, mobile=cellphone,
    smartphone=cellphone, stop_light=traffic_light, traffic_signal=traffic_light,
    trash_can=garbage_can, motorbike=motorcycle, plushie=stuffed_animal, tee=t-shirt,
    stuffed_toy=stuffed_animal, eye_glasses=glasses, eyeglasses=glasses, fries=french_fries,
    computer_monitor=monitor, computer_screen=monitor, street_lamp=street_light, ocean=sea,
    mitt=baseball_glove, bunny=rabbit, kitty=cat, jetliner=airliner, stove_top=stove,
    countertop=counter, night_stand=bedside_table, pillow=cushion, bookcase=bookshelf,
    traffic_sign=road_sign, stair=staircase, iphone=cellphone
"""
# A kind < what it is a kind of. A word that the table lacks is added.
KINDS = """
    stuffed_animal<toy, teddy_bear<stuffed_animal, boy<child, girl<child, baby<child,
    toddler<child, bus<vehicle, train<vehicle, cap<hat, beanie<hat, boot<shoe, mug<cup,
    traffic_light<light, street_light<light, potted_plant<plant, houseplant<plant, kitten<cat,
    lamb<sheep, calf<cow, bull<cow, pony<horse, foal<horse, monitor<screen, wineglass<glass,
    sunglasses<glasses, fork<utensil, knife<utensil, spoon<utensil, fork<silverware,
    knife<silverware, spoon<silverware, frisbee<toy, cupcake<dessert, cake<dessert,
    doughnut<dessert, doughnut<pastry, pie<dessert, cookie<dessert, plate<dish, bowl<dish,
    skateboard<board, surfboard<board, snowboard<board, ship<boat, sailboat<boat, yacht<boat,
    backpack<luggage, hoodie<sweatshirt, blouse<shirt, tank_top<shirt, baseball_glove<glove,
    stop_sign<sign, street_sign<sign, cellphone<device, television<device, laptop<device,
    television<electronics, laptop<electronics, cellphone<electronics, computer<electronics,
    desktop<computer, sidewalk<pavement, highway<road, bedside_table<table, minivan<van,
    snowboarder<person, skateboarder<person, wetsuit<clothing, man<male, woman<female,
    dining_table<table, hot_dog<food, train_car<train, logo<mark, letter<mark, word<mark,
    number<mark, symbol<mark, graffiti<mark, writing<mark, stripe<mark, spot<mark, poster<sign,
    dvd_player<device, cd_player<device, controller<device, cable<wire, driver<person,
    store<building, tower<building, shorts<clothing, shoe<clothing, fruit<food, slipper<shoe,
    blender<appliance, bookshelf<furniture, rose<flower, tulip<flower, lily<flower,
    daffodil<flower, cat<pet, dog<pet, juice<beverage, racket<equipment, ski<equipment,
    surfboard<equipment, corn<vegetable, mushroom<vegetable, rider<person, headlight<light,
    lamp<light, street_sign<road_sign, stop_sign<road_sign
"""
# True in WordNet, but not what anyone means.
NOT_KINDS = """
    wheeled_vehicle<container, beverage<food, counter<table, skateboard<wheeled_vehicle,
    spoon<container, water<food, shorts<trouser, bathtub<vessel, friedcake<cake, cookie<cake,
    pancake<cake, toilet_seat<seat, saddle<seat, sled<vehicle, grass<herb, hot_dog<sandwich,
    vase<jar, tire<ring, pocket<bag
"""
# So wide that being a kind of one says nothing.
VAGUE = """
    entity object whole artifact instrumentality organism being matter substance solid material
    structure covering part piece thing surface area way unit creation body_part cause layer
"""


class Synset(NamedTuple):
    category: str | None
    words: list[str]
    parents: list[str]


def records(path: Path) -> list[list[str]]:
    return [line.split() for line in path.read_text().splitlines() if not line.startswith(" ")]


def entries(text: str, separator: str | None = None) -> list[list[str]]:
    return [entry.strip().split(separator) for entry in text.split(",")]


def read_synsets(folder: Path) -> dict[str, Synset]:
    synsets = {}
    for fields in records(folder / "data.noun"):
        end = 4 + 2 * int(fields[3], 16)
        pointers = [fields[at : at + 2] for at in range(end + 1, fields.index("|"), 4)]
        named = any(symbol == "@i" for symbol, _ in pointers)  # one person, one river
        synsets[fields[0]] = Synset(
            None if named else CATEGORIES.get(int(fields[1])),
            fields[4:end:2],
            [target for symbol, target in pointers if symbol == "@"],
        )
    return synsets


def visible(word: str, senses: dict[str, Synset], uses: dict[str, int]) -> list[str]:
    """A word's commonest visible sense, and the commonest of each category that rivals it."""
    total = sum(uses.values())
    shown = [s for s in senses if senses[s].category and (uses[s] + 1) / (total + 1) >= RARE]
    shown = [sense for sense in shown if word in senses[sense].words] or shown  # not "Kid"
    if any(senses[sense].category == "food" for sense in shown):  # the banana, not its tree
        shown = [sense for sense in shown if senses[sense].category != "plant"]
    shown = [sense for sense in shown if WOOD not in senses[sense].parents] or shown  # the oak
    # Almost any noun is also slang for a person: a toaster, a pillar, a crank.
    first, others = next(iter(senses), None), any(senses[s].category != "person" for s in shown)
    shown = [
        sense
        for sense in shown
        if senses[sense].category != "person"
        or uses[sense] >= max(1, RIVAL * total)
        or (sense == first and not others and word in senses[sense].words)
    ]
    kept: dict[str | None, str] = {}
    for sense in shown:
        if not kept or uses[sense] >= max(2, RIVAL * uses[shown[0]]):
            kept.setdefault(senses[sense].category, sense)
    return list(kept.values())


def read_senses(folder: Path, synsets: dict[str, Synset]) -> dict[str, list[str]]:
    uses: dict[str, Counter[int]] = defaultdict(Counter)
    for key, number, count in records(folder / "cntlist.rev"):
        word, _, place = key.partition("%")
        if place.startswith("1"):  # a noun
            uses[word][int(number)] = int(count)
    index = {fields[0]: fields[-int(fields[2]) :] for fields in records(folder / "index.noun")}
    senses: dict[str, list[str]] = {}
    # "hot dog" and "hotdog" are one entry; the closed spelling comes first.
    for word in sorted(index, key=lambda word: not word.isalpha()):
        counts = {sense: uses[word][n] for n, sense in enumerate(index[word], 1)}
        found = visible(word, {sense: synsets[sense] for sense in index[word]}, counts)
        if "'" not in word and (found or word.isalpha()):
            senses[spelling(word)] = senses.get(spelling(word)) or found
    for word, *numbers in entries(MEANS):
        senses[spelling(word)] = [index[word][int(number) - 1] for number in numbers]
    return senses


def amend(senses: dict[str, list[str]], synsets: dict[str, Synset]) -> None:
    def of(word: str, category: str | None = "artifact") -> list[str]:
        if not senses.get(spelling(word)):
            senses[spelling(word)] = [word]
            synsets[word] = Synset(category, [word], [])
        return senses[spelling(word)]

    for word, meant in entries(SAME, "="):
        for sense in set(senses.get(spelling(word), [])) - set(of(meant)):
            if spelling(synsets[sense].words[0]) == spelling(word):  # its kinds come along
                synsets[sense].parents.append(of(meant)[0])
        senses[spelling(word)] = of(meant)
    for kind, wider in entries(NOT_KINDS, "<"):
        for sense in of(kind):
            synsets[sense].parents[:] = [p for p in synsets[sense].parents if p not in of(wider)]
    for kind, wider in entries(KINDS, "<"):
        categories = [synsets[sense].category for sense in of(wider)]
        for sense in of(kind, categories[0]):
            category = synsets[sense].category
            place = categories.index(category) if category in categories else 0
            synsets[sense].parents.append(of(wider)[place])
    for word in VAGUE.split():
        senses[spelling(word)] = []


def build(folder: Path) -> dict[str, object]:
    synsets = read_synsets(folder)
    senses = read_senses(folder, synsets)
    amend(senses, synsets)
    order = list(dict.fromkeys(sense for word in sorted(senses) for sense in senses[word]))
    number = {sense: place for place, sense in enumerate(order)}

    def parents(sense: str) -> set[int]:
        """The nearest wider senses that some word still means."""
        found = [{number[p]} if p in number else parents(p) for p in synsets[sense].parents]
        return set().union(*found)

    return {
        "senses": {word: [number[sense] for sense in senses[word]] for word in sorted(senses)},
        "parents": [sorted(parents(sense)) for sense in order],
        "categories": [synsets[sense].category or "general" for sense in order],
        "singulars": {fields[0]: fields[1] for fields in records(folder / "noun.exc")},
    }


if __name__ == "__main__":
    table = json.dumps(build(Path(sys.argv[1])), separators=(",", ":"))
    TABLE.write_bytes(gzip.compress(table.encode(), mtime=0))

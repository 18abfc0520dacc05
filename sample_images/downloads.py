"""Where the photographs that are not bundled can be had, and which bytes were labelled."""

from pathlib import PurePosixPath

_HOST = "https://raw.githubusercontent.com"
_LENA = f"{_HOST}/mikolalysenko/lena/c2557e0c15a176918e1cc50419a7b19ad03317b1"
_DUTCH = f"{_HOST}/zq87xf5jyp-arch/YouNew/e505ccf9b6d3afca3d6403dd58c4560f9e717f6c"

SHA256 = {
    "lena/lena.png": "7e497501a28bcf9a353ccadf6eb9216bf098ac32888fb542fb9bfe71d486761f",
    "delft/nl_delft_card_01.jpg": (
        "28066f612f639674653515b2a31a009fd3852e8a2f36046a294a96e3cf946a58"
    ),
    "delft/nl_delft_hero_01.jpg": (
        "849747f8c49c92789472870db2b5454fa89e50f6c030d1e2d84bb4ed3e13dea2"
    ),
    "delft/nl_delft_markt_landmark_01.jpg": (
        "323a125f4f51ab17eb9117d049fe12a8f5fa80733d655e48cb640ba50d278bde"
    ),
    "holland/nl_alkmaar_card_01.jpg": (
        "647b050ba0eeca545f612b9182ca66e438e2f13ea1e2a10a5fbca424315e8fa2"
    ),
    "holland/nl_flevoland_province_01.jpg": (
        "c2b233e602ff95c8de78f660e4d2ebbfbc93f46638b6c39de82a94b6a8842ab8"
    ),
    "holland/nl_giethoorn_landmark_01.jpg": (
        "4420e2f957fb9484ea5ad4fcc1558df97f9d57846840796b57927caecf37b704"
    ),
    "holland/nl_gouda_hero_01.jpg": (
        "13f34ba6d9ffc7318401ff3f624f3538a0fa5984b3e1b530748503107cf36c9c"
    ),
    "holland/nl_hoorn_card_01.jpg": (
        "d8fc71da81664e3df14f34f74925a0dc781d4c35a6452db2423d8ab702a1b745"
    ),
    "holland/nl_kinderdijk_landmark_01.jpg": (
        "08e496e60e725027e31c764427cafa9dac74adadf1b8da72c95b159ffe11e796"
    ),
    "holland/nl_limburg_province_01.jpg": (
        "be5a05ef8375da7491a60cdd62ce91fe46ffbd3be4daa893b758de219f176d7a"
    ),
    "holland/nl_overijssel_province_01.jpg": (
        "68ef78970191c7cd11410085723cf2284cc0b15c232b477b9b47e49b67ff90d0"
    ),
    "holland/nl_utrecht_card_01.jpg": (
        "9d62e5ca67244917e534dd5542689fed335d8475ba8c9de1767ba36b055a1799"
    ),
    "holland/nl_zaanse_schans_landmark_01.jpg": (
        "ff3a4d48a4e316a42b340ac6efe7f0b3761033789371c71431b218968b224b89"
    ),
}


def address_of(file: str) -> str:
    """The public address of one of the photographs."""
    path = PurePosixPath(file)
    if path.parent.name == "lena":
        return f"{_LENA}/{path.name}"
    return f"{_DUTCH}/YouNew/Assets.xcassets/{path.stem}.imageset/{path.name}"

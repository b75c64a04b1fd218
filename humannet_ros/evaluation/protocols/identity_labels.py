"""Who is in each box of the real RGB-D sequences' `boxes.json`, and who returns in PETS.

These identities are model-labeled, and independent of this project's detections and descriptors.
The boxes were linked between frames by position, range and brightness. A vision-language model
then viewed the crop of every box that is not marked `ignore`, named each chain, and corrected the
chains that changed person. Boxes that it could not attribute have no identity.
"""

UNKNOWN_IDENTITY = "."
# One word per frame, and one letter per box, in the order of `boxes.json`. The rest are unknown.
# ist: B navy sweater, G gray hair, K black shirt, P purple shirt, S stripes, W white T-shirt.
# realsense_two shows one man twice, in the same clothes: L seated on the left, R standing.
_IDENTITIES = {
    "ist_crowd": (
        "P P P P P P P P PB PB PB PB BP PBK PBK PBK BKP BKP PBK PBK WBKP BWK WBKP BKW KW BWKS "
        "KWB BKSW BSKW BKSW BKSW GBKSW WBGKS WBGKS WBSKG WPBSKG BKSGW BKSGP GPBKS GPBKS GPSBK "
        "GPKSB GKPBS KPGB GPBKS GPBK BKPSG BKP SBKGP SBKGPW BSKWG SKGW KGWS BW GWB GWB WBKG "
        "KWBG GWBKS GWBK WBKG WBKSG GWBK WBKG WBKG WBKG WBKG BKGW KBWG GKBW GKWB SKGBW SKGB "
        "SGKBP KPB PKB GKB GK PGK PGK PGK PGK GSPK SPGK SPGK SPGK GPSK SPKG SPKG SPGK SKPG SPK "
        "KPS SKP SKP SKP SKP PSK PK PKS PSK SKP PSK PSKW PSKW SKW SKW SKW PKWS PKSW PWKS PSW "
        "PSW PWS SWP SWP WPS WPS SWP SWP SWP SWP SWP WSP SP SP PS PS PS P P SP SP PS SP S S S S "
        "S S "
    ),
    "ist_walker": (
        "B.S B..S .BS B...S B.S B.S BS B.S B..S .B.S .B.S BS BS BS .B.S B..S BS BS B..S BS .BS "
        "BS B..S .BS BS B..S ..BS BS B...S BS BS ....S .S S S S ..S .S "
    ),
    "realsense_two": "LR " * 40,
}


PETS_PEOPLE = ((1, 19), (2, 13), (3, 11), (4, 12), (5, 9), (6, 10), (8, 14, 15, 18))
"""Ids of PETS S2.L1's labels that are one person. Model-labeled, from one crop of each id."""


def get_identity(set_name: str, frame_index: int, box_index: int) -> str:
    """Return the letter of the person in a box, or `UNKNOWN_IDENTITY`."""
    words = _IDENTITIES[set_name].split()
    word = words[frame_index] if frame_index < len(words) else ""
    return word[box_index : box_index + 1] or UNKNOWN_IDENTITY

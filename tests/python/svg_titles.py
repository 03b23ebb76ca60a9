"""Parses an SVG picture, and prints how many scripts it has and each title."""

import sys
from xml.etree import ElementTree

SVG = "{http://www.w3.org/2000/svg}"
picture = ElementTree.parse(sys.argv[1])
print("scripts:", len(list(picture.iter(SVG + "script"))))
for title in picture.iter(SVG + "title"):
    print(title.text)

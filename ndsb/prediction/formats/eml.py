"""The description of a data set: the file in which a user gives it, and the archive's `eml.xml`."""

import re
import tomllib
import uuid
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from ndsb.datasets.samples import Sample
from ndsb.errors import UserError
from ndsb.support.dates import moment
from ndsb.support.tables import decoded, plain_name

# The three that OBIS takes.
LICENCES = {
    "CC0": ("Public Domain (CC0 1.0)", "publicdomain/zero/1.0"),
    "CC-BY": ("Creative Commons Attribution (CC-BY) 4.0 License", "licenses/by/4.0"),
    "CC-BY-NC": ("Creative Commons Attribution Non Commercial (CC-BY-NC) 4.0 License", "licenses/by-nc/4.0"),
}
OTHER_SPELLINGS = {"license": "licence", "organization": "organisation"}
_NOT_IN_XML = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f]")


class Description(NamedTuple):
    title: str = ""
    abstract: str = ""
    citation: str = ""
    licence: str = ""
    given_name: str = ""  # These four are the contact's.
    surname: str = ""
    organisation: str = ""
    email: str = ""
    identified_by: str = ""  # who gave the labels that are a person's

    def missing(self) -> list[str]:
        has_contact = self.email and (self.surname or self.organisation)
        contact = [] if has_contact else ["a contact (email, and surname or organisation)"]
        return [key for key in ("title", "abstract", "citation", "licence") if not getattr(self, key)] + contact


def read_description(path: Path) -> Description:
    try:
        with decoded(path.open("rb"), str(path)) as text:
            given = tomllib.loads(text.read())
    except tomllib.TOMLDecodeError as error:
        raise UserError(f'{path} is not TOML ({error}). Write each line like: title = "Our lake"') from error
    values = {OTHER_SPELLINGS.get(plain_name(key), plain_name(key)): value for key, value in given.items()}
    for key, value in values.items():
        if key not in Description._fields or not isinstance(value, str):
            keys = ", ".join(Description._fields)
            raise UserError(f"{path} cannot have this {key}. Give text, in quotes, for any of: {keys}.")
    description = Description(**{key: value.strip() for key, value in values.items()})
    licence = re.sub(r"[ _]", "-", description.licence.upper()).removesuffix("-4.0").removesuffix("-1.0")
    if licence and (licence := licence.replace("CC-0", "CC0")) not in LICENCES:
        raise UserError(f"OBIS does not take the licence in {path}. Choose one of {', '.join(LICENCES)}.")
    return description._replace(licence=licence)


def eml(description: Description, samples: Sequence[Sample], method: Sequence[str]) -> bytes:
    """What is not known has no element."""
    person = {
        "individualName": description.surname and {"givenName": description.given_name, "surName": description.surname},
        "organizationName": description.organisation,
        "electronicMailAddress": description.email,
    }
    dataset = {
        "title": description.title,
        "creator": person,
        "metadataProvider": person,
        "abstract": {"para": description.abstract},
        "intellectualRights": {"para": description.licence and "This work is licensed under "},
        "coverage": _coverage(samples),
        "contact": person,
        "methods": {"methodStep": {"description": {"para": " ".join(method)}}},
    }
    package = str(uuid.uuid5(uuid.NAMESPACE_OID, repr((description, samples[:1]))))
    root = Element("eml:eml", {"xmlns:eml": "eml://ecoinformatics.org/eml-2.1.1"}, packageId=package, system="uuid")
    _add(root, {"dataset": dataset, "additionalMetadata": {"metadata": {"gbif": {"citation": description.citation}}}})
    if (rights := root.find("dataset/intellectualRights/para")) is not None:
        name, address = LICENCES[description.licence]
        _add(SubElement(rights, "ulink", url=f"http://creativecommons.org/{address}/legalcode"), {"citetitle": name})
    return as_xml(root)


def as_xml(root: Element) -> bytes:
    indent(root)
    return tostring(root, "UTF-8", xml_declaration=True)


def _coverage(samples: Sequence[Sample]) -> dict[str, Any]:
    coverage: dict[str, Any] = {}
    places = [sample.place[:2] for sample in samples if sample.place and None not in sample.place[:2]]
    if places:
        north, east = zip(*places, strict=True)
        sides = {"west": min(east), "east": max(east), "north": max(north), "south": min(north)}
        coverage["geographicCoverage"] = {
            "geographicDescription": "The positions of the samples",
            "boundingCoordinates": {f"{side}BoundingCoordinate": f"{value:.6f}" for side, value in sides.items()},
        }
    if times := [time for sample in samples for time in (sample.time, sample.end) if time is not None]:
        ends = {"beginDate": min(times), "endDate": max(times)}
        dates = {end: {"calendarDate": moment(time).date().isoformat()} for end, time in ends.items()}
        coverage["temporalCoverage"] = {"rangeOfDates": dates}
    return coverage


def _add(parent: Element, children: Mapping[str, Any]) -> None:
    for tag, content in children.items():
        child = Element(tag)
        if isinstance(content, str):
            child.text = _NOT_IN_XML.sub(" ", content)
        else:
            _add(child, content)
        if child.text or len(child):
            parent.append(child)

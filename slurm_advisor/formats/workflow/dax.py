"""Pegasus DAX, versions 2 and 3."""

from collections.abc import Iterator
from xml.etree.ElementTree import Element, ParseError

from defusedxml import DefusedXmlException, EntitiesForbidden
from defusedxml.ElementTree import fromstring

from slurm_advisor.errors import InputError
from slurm_advisor.formats.workflow.draft import Draft
from slurm_advisor.formats.workflow.pegasus import Catalog, Profiles, Use, add_job
from slurm_advisor.formats.workflow.values import name_of
from slurm_advisor.model.workflow import Workflow


def parse_dax(text: str, name: str) -> Workflow:
    root, draft = _root(text), Draft()
    catalog = Catalog()
    for program in _within(root, "executable"):
        catalog.add_program(program.attrib, _profiles(program))
    for file in _within(root, "file"):
        catalog.sizes[file.get("name", "")] = _size(file)
    for number, job in enumerate(_within(root, "job", "dax", "dag"), 1):
        task_id = name_of(job.get("id"), f"job {number}: id")
        uses = [
            Use(use.get("file") or use.get("name"), use.get("link", ""), _size(use))
            for use in _within(job, "uses")
        ]
        add_job(draft, task_id, job.attrib, _profiles(job), uses, catalog)
    for child in _within(root, "child"):
        child_id = name_of(child.get("ref"), "a child's ref")
        for parent in _within(child, "parent"):
            draft.edges[name_of(parent.get("ref"), f"child {child_id!r}: parent"), child_id] = None
    return draft.finish(name)


def _root(text: str) -> Element:
    try:
        root: Element = fromstring(text.lstrip())
    except EntitiesForbidden as error:
        raise InputError(f"it declares the XML entity {error.name!r}; remove it") from None
    except DefusedXmlException:
        raise InputError("it refers to an external XML entity; remove that") from None
    except (ParseError, ValueError) as error:
        raise InputError(f"not valid XML: {error}") from None
    if _tag(root) != "adag":
        raise InputError(f"it is XML but no DAX: its root is <{_tag(root)[:40]}>, not <adag>")
    return root


def _tag(element: Element) -> str:
    return element.tag.rpartition("}")[2]


def _within(element: Element, *tags: str) -> Iterator[Element]:
    return (child for child in element if _tag(child) in tags)


def _profiles(element: Element) -> Profiles:
    """Version 2 has attributes where version 3 has profiles and metadata."""
    notes = {
        (each.get("namespace", "pegasus"), each.get("key", "")): each.text
        for tag in ("metadata", "profile")
        for each in _within(element, tag)
    }
    return notes | {("pegasus", key): value for key, value in element.attrib.items() if value}


def _size(element: Element) -> object:
    return _profiles(element).get(("pegasus", "size"))

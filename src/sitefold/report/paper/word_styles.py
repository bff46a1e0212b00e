"""An empty Word document with the report's page and styles, and nothing about who made it."""

from typing import Any

import docx
from docx.document import Document
from docx.enum.style import WD_STYLE_TYPE
from docx.enum.text import WD_ALIGN_PARAGRAPH
from docx.opc.constants import RELATIONSHIP_TYPE
from docx.oxml import OxmlElement, parse_xml
from docx.oxml.ns import nsdecls, qn
from docx.shared import Mm, Pt, RGBColor
from docx.text.paragraph import Paragraph

TEXT_WIDTH, TEXT_HEIGHT = Mm(170), Mm(257)
CELL_POINTS = 8
CELL, NUMBER_CELL, NOTE, CODE, REFERENCE = "Table Text", "Table Number", "Table Note", "Code", "Reference"
_FONT = "Arial"
_LONGEST_PROPERTY = 255
# Size, space before and space after, in points; and whether it is bold.
_STYLES = {
    "Normal": (10, 0, 7, False),
    "Title": (20, 0, 6, True),
    "Subtitle": (10, 0, 12, False),
    "Heading 1": (15, 20, 6, True),
    "Heading 2": (11.5, 12, 3, True),
    "Caption": (9, 10, 4, False),
    "List Bullet": (10, 0, 4, False),
    CELL: (CELL_POINTS, 1.5, 1.5, False),
    NUMBER_CELL: (CELL_POINTS, 1.5, 1.5, False),
    NOTE: (8, 4, 10, False),
    CODE: (8, 0, 8, False),
    REFERENCE: (9, 0, 3, False),
}


def empty_document(title: str) -> Document:
    document = docx.Document()
    page = document.sections[0]
    page.page_width, page.page_height = Mm(210), Mm(297)
    page.left_margin = page.right_margin = page.top_margin = page.bottom_margin = Mm(20)
    page.footer_distance = Mm(10)
    _set_styles(document)
    footer = page.footer.paragraphs[0]
    footer.alignment = WD_ALIGN_PARAGRAPH.RIGHT
    add_field(footer, "PAGE", "1")
    # The library's template has an author, dates and a picture of its own, and asks for an old Word's layout.
    properties = document.core_properties
    del properties._element[:]
    properties.title = title[:_LONGEST_PROPERTY]
    links = document.part.package.rels
    for key in [key for key, link in links.items() if link.reltype == RELATIONSHIP_TYPE.THUMBNAIL]:
        del links[key]
    for setting in document.settings.element.xpath("//w:compatSetting[@w:name='compatibilityMode']"):
        setting.set(qn("w:val"), "15")
    return document


def _set_styles(document: Document) -> None:
    styles: Any = document.styles
    for name, (size, before, after, bold) in _STYLES.items():
        if name not in styles:
            styles.add_style(name, WD_STYLE_TYPE.PARAGRAPH).base_style = styles["Normal"]
        font, layout = styles[name].font, styles[name].paragraph_format
        # The template's theme fonts would override a font's name.
        for inherited in styles[name].element.xpath("w:rPr | w:pPr/w:pBdr | w:pPr/w:contextualSpacing"):
            inherited.getparent().remove(inherited)
        font.name, font.size, font.bold = "Courier New" if name == CODE else _FONT, Pt(size), bold
        font.color.rgb = RGBColor(0, 0, 0)
        layout.space_before, layout.space_after = Pt(before), Pt(after)
        layout.line_spacing = 1.1 if name in ("Normal", "List Bullet") else 1.0
    styles[NUMBER_CELL].paragraph_format.alignment = WD_ALIGN_PARAGRAPH.RIGHT
    hanging = styles[REFERENCE].paragraph_format
    hanging.left_indent, hanging.first_line_indent = Mm(6), Mm(-6)
    for language in styles.element.xpath("w:docDefaults//w:lang"):
        language.set(qn("w:val"), "en-GB")


def add_field(paragraph: Paragraph, code: str, shown: str) -> None:
    """A number that Word keeps up to date."""
    field = OxmlElement("w:fldSimple", {qn("w:instr"): code})
    field.append(parse_xml(f"<w:r {nsdecls('w')}><w:rPr><w:b/></w:rPr><w:t>{shown}</w:t></w:r>"))
    paragraph._p.append(field)

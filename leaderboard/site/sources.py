"""The Markdown file from which MkDocs renders each generated page.

A page's HTML travels in the file's front matter, and templates/advboard.html prints it. So neither Markdown nor Jinja
parses what submitters wrote, and MkDocs spends no time on large tables. The body of the file is never shown. It holds
the title and the summary, which the theme puts in its search index.
"""

import html
import re
import string
import unicodedata

import yaml

from leaderboard.escape import one_line
from leaderboard.pages.page import Page

TEMPLATE = "advboard.html"

_ENTITIES = {ord(sign): f"&#{ord(sign)};" for sign in string.punctuation}
# The heading's id becomes the id of the page's content. With this prefix, no title can take an id that is in use.
_ID_PREFIX = "<span data-search-exclude>content</span>"


def source_path(page_path: str) -> str:
    return page_path.removesuffix(".html") + ".md"


def theme_text(text: str) -> str:
    """Escape a title or a line of the menu, which the theme would write into HTML as it is."""
    return html.escape(one_line(text))


def _inert(text: str) -> str:
    """Escape all punctuation, so that no Markdown extension acts on the text."""
    return one_line(text).translate(_ENTITIES)


def _search_text(page: Page) -> str:
    """Return the summary with plainer copies of words such as `org/model` and `Zürich`.

    The search matches only the starts of words, and does not ignore accents.
    """
    words = dict.fromkeys(f"{page.title} {page.summary}".split())
    plain = ("".join(c for c in unicodedata.normalize("NFKD", word) if not unicodedata.combining(c)) for word in words)
    parts = (part for word in plain for part in re.split(r"[/_()]", word))
    return " ".join([page.summary, *dict.fromkeys(part for part in parts if part and part not in words)])


def page_source(page: Page, tab: str) -> str:
    """Write a page's Markdown file. `tab` is the title of the tab whose menu it shows, or "" for no menu."""
    front_matter = {
        "template": TEMPLATE,
        "title": theme_text(page.title),
        "hide": ["toc"] if tab else ["toc", "navigation"],
        "tab": tab,
        "under": page.under,
        "html": page.html,
    }
    # In double quotes, YAML can hold any character, and no line of a value can look like the end of the front matter.
    header = yaml.dump(front_matter, Dumper=yaml.CSafeDumper, default_style='"', allow_unicode=True)
    return f"---\n{header}---\n\n# {_ID_PREFIX} {_inert(page.title)}\n\n<div>{_inert(_search_text(page))}</div>\n"

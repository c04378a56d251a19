"""The shapes of `causal.json` and `graph.json`. Import this only to read one: pydantic is slow to import."""

from typing import Annotated, Any, Self, TypeVar

from pydantic import AliasChoices, BaseModel, BeforeValidator, Discriminator, Field, Tag, model_validator

T = TypeVar("T")


def _text(value: object) -> str:
    if isinstance(value, bool):
        return str(int(value))
    if isinstance(value, str | int | float):
        return str(value)
    raise ValueError(f"{str(value)[:40]} stands where a name or a value belongs")


def _listed(value: object) -> list[object]:
    return value if isinstance(value, list) else [value]


def _kind_of_row(row: object) -> str:
    return "probabilities" if isinstance(row, list) else "value"


Text = Annotated[str, BeforeValidator(_text)]
"""A name or a value, which may be written as a number or a boolean."""
Several = Annotated[list[T], BeforeValidator(_listed)]
"""A single item needs no brackets."""
Row = Annotated[
    Annotated[list[float], Tag("probabilities")] | Annotated[Text, Tag("value")], Discriminator(_kind_of_row)
]


class StoredVariable(BaseModel):
    name: Text
    values: Several[Text]
    parents: Several[Text] = []
    table: Several[Row]
    aliases: dict[str, Text] = {}
    edges: list[float] = []


class StoredStatement(BaseModel):
    name: Text
    mechanic: Text
    text: Text = ""
    given: dict[str, Several[Text]] = {}
    do: dict[str, Text]
    then: dict[str, Several[Text]]
    claim: Any


class StoredTemplate(BaseModel, extra="forbid"):
    variable: str = ""
    words: dict[str, "Template"] = {}
    parts: list["Template"] = []
    join: str = ""
    before: "Template" = Field(default=None)
    after: "Template" = Field(default=None)
    otherwise: "Template" = Field(default=None, alias="else")

    @model_validator(mode="after")
    def _is_of_one_kind(self) -> Self:
        keys = self.model_fields_set - {"before", "after", "otherwise"}
        if keys not in ({"variable", "words"}, {"parts"}, {"parts", "join"}):
            raise ValueError('a template has either "variable" and "words", or "parts" and perhaps "join"')
        return self


def _unless_text(template: object) -> object:
    """Text needs no checking."""
    if isinstance(template, str):
        return None
    if not isinstance(template, dict):
        raise ValueError("a template is text in quotation marks, or an object in curly brackets")
    return template


Template = Annotated[StoredTemplate | None, BeforeValidator(_unless_text)]
StoredTemplate.model_rebuild()


class StoredModel(BaseModel):
    variables: list[StoredVariable]
    aliases: Annotated[dict[str, str], BeforeValidator(lambda aliases: aliases or {})] = {}
    statements: Annotated[list[StoredStatement], BeforeValidator(lambda statements: statements or [])] = []
    wording: dict[str, Template] = {}


class Node(BaseModel):
    id: Any = None
    exogenous: Any = False

    @model_validator(mode="before")
    @classmethod
    def _from_name(cls, node: object) -> object:
        return node if isinstance(node, dict) else {"id": node}


class Link(BaseModel):
    source: str | int
    target: str | int
    type: Any = "directed"

    @model_validator(mode="before")
    @classmethod
    def _from_pair(cls, link: object) -> object:
        if isinstance(link, list) and len(link) == 2:
            return {"source": link[0], "target": link[1]}
        if not (isinstance(link, dict) and link.keys() >= {"source", "target"}):
            raise ValueError("a link needs a source and a target")
        return link


class NodeLinkGraph(BaseModel):
    directed: Any = True
    nodes: Annotated[list[Node], BeforeValidator(lambda nodes: nodes or [])] = []
    links: list[Link] = Field(validation_alias=AliasChoices("links", "edges"))

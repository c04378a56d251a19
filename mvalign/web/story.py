"""An edit's chain of causes, as HTML in which users' names and values stay text."""

from jinja2 import Template

from mvalign.diffusion.editing.editor import Edit

_STORY = Template(
    """
{% if not edit.familiar %}<p><b>This picture is unlike those that the model trained on. Expect a poor edit.</b></p>{% endif %}
{% if edit.changes %}
<h3>The chain of causes</h3>
<ol>{% for change in edit.changes %}
<li><b>{{ change.variable }}</b>: {{ change.before }} → {{ change.after }} <span class="faint">({{ change.reason }})</span></li>
{% endfor %}</ol>
<p>Probability of this counterfactual: <b>{{ "%.3g" | format(edit.probability) }}</b>.
{{ "%.1f" | format(100 * edit.mask.mean()) }}% of the pixels changed.</p>
{% else %}<p>Nothing had to change: that already holds.</p>{% endif %}
{% for note in edit.notes %}<p class="faint">{{ note }}</p>{% endfor %}
<details><summary>What the model read</summary><p class="faint">
{% for name, value in edit.factual.items() %}{{ name }}={{ value }}{{ " (inferred)" if name in edit.inferred }}{{ ", " if not loop.last }}{% endfor %}
</p></details>
""",  # noqa: E501
    autoescape=True,
)


def story(edit: Edit) -> str:
    return _STORY.render(edit=edit)

import pytest
from twins import write_project

from gpureport.errors import ConfigError, ShaderError
from gpureport.init.draft import draft_config
from gpureport.wgsl.preprocess.expand import forget_runaways, preprocess
from gpureport.wgsl.source import Source

FOREVER = "{% for i in range(99999) %}{% for j in range(99999) %}{% endfor %}{% endfor %}"


def growing(start, step):
    loop = f"{{% for i in range(99) %}}{{% set n.v = {step} %}}{{% endfor %}}"
    return f"{{% set n = namespace(v={start}) %}}{loop}{{{{ n.v }}}}"


def doubling(definition):
    return "".join(f"#define {definition.format(i, i + 1)}\n" for i in range(60))


@pytest.fixture
def expand(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(text, files=None, **defines):
        write_project(tmp_path, {"main.wgsl": text, **(files or {})})
        return preprocess(Source.read(tmp_path / "main.wgsl"), defines, [])

    return run


@pytest.mark.parametrize(
    "template",
    [
        FOREVER,
        "{% for i in range(99999) %}{% for j in range(99999) if false %}{% endfor %}{% endfor %}",
        "{% set l = [1] %}{% for i in l %}{% set _ = l.append(1) %}{% endfor %}",
        "{% macro m(n) %}{% if n %}{{ m(n - 1) }}{{ m(n - 1) }}{% endif %}{% endmacro %}{{ m(60) }}",
        "{% macro m() %}{{ m() }}{% endmacro %}{{ m() }}",
        "{% include 'main.wgsl' %}",
        "{{ range(10 ** 12) | sum }}",
        "{{ 9 ** (9 ** 12) }}",
        "{{ 1 | round(-999999999) }}",
        "{{ 'a' * 10 ** 11 }}",
        "{{ 10 ** 11 * [1] }}",
        "{{ 'a' | center(10 ** 11) }}",
        "{{ 'a'.ljust(10 ** 11) }}",
        "{{ ['a'] | map('center', 10 ** 11) | list }}",
        "{{ [1] | slice(10 ** 11) | list }}",
        "{{ '%99999999999d' % 1 }}",
        "{{ '%*d' % (10 ** 11, 1) }}",
        "{% set a = '{:>99999999999}'.format(1) %}",
        "{{ ('a' * 999999) | replace('a', 'b' * 999999) }}",
        "{{ range(99999) | join('b' * 999999) }}",
        "{{ ('a' * 999999) | wordwrap(1) }}",
        growing("'a'", "n.v ~ n.v"),
        growing("3", "n.v * n.v"),
        growing("1", "[n.v, n.v]"),
        growing("1", "namespace(a=n.v, b=n.v)"),
    ],
)
def test_runaway_template(expand, template):
    with pytest.raises(ShaderError, match=r"^main.wgsl:2:.*(over the limit|too deeply|too big)"):
        expand("// first\n" + template)


@pytest.mark.parametrize(
    "text",
    [
        doubling("M{0} M{1} M{1}") + "M0",
        doubling("M{0} M{1} M{1}") + "#if M0\n#endif",
        doubling("M{0}(x) M{1}(x x)") + "M0(a)",
        doubling("M{0}(x) M{1}(x##x)") + "M0(a)",
        "#define M(x) x x x x\n" + "\n" * 59 + "M(" * 40 + "a" + ")" * 40,
        "//\n" * 60 + "#if 1 << 99999999999\n#endif",
    ],
    ids=["objects", "condition", "arguments", "pasting", "nested calls", "shift"],
)
def test_runaway_macro(expand, text):
    with pytest.raises(ShaderError, match=r"^main.wgsl:61:.*(over the limit|a shift must be)"):
        expand(text)


@pytest.mark.parametrize(
    ("link", "length", "cause"),
    [
        ("#import f{next}", 600, "f511.wgsl:1:1: imports nest over the limit of 512"),
        ("#import f{next}::A as B\nconst A = B;", 600, "f511.wgsl:1:1: imports nest over the limit of 512"),
        ('#include "f{next}.wgsl"', 600, "f49.wgsl:1:1: includes nest over the limit of 50"),
        ("{{% include 'f{next}.wgsl' %}}", 2000, "too deeply"),
        ('#include "f{next}.wgsl"\n#include "f{next}.wgsl"', 40, "over the limit of 2,000,000 steps"),
        ("{{% include 'f{next}.wgsl' %}}{{% include 'f{next}.wgsl' %}}", 40, "over the limit of 2,000,000 steps"),
    ],
)
def test_chain_of_files(expand, link, length, cause):
    files = {f"f{index}.wgsl": link.format(next=index + 1) for index in range(length)}
    with pytest.raises(ShaderError, match=cause):
        expand(link.format(next=0), files | {f"f{length}.wgsl": ""})


def test_chain_of_macros(expand):
    with pytest.raises(ShaderError, match=r"main.wgsl:601:1: macros nest over the limit of 150"):
        expand("".join(f"#define M{i} M{i + 1}\n" for i in range(600)) + "M0")


def test_long_unrolled_loop_fits(expand):
    text = "{% for i in range(table | length) %}\n  sum += x[i + {{ i }}] * {{ table[i] }};\n{% endfor %}"
    assert expand(text, table=list(range(10_000))).text.count("sum +=") == 10_000


def test_runaway_is_remembered_for_its_variant_until_the_next_run(expand):
    text = "{% if on %}{% include 'part.wgsl' %}{% endif %}"
    for part in (FOREVER, "mended"):
        with pytest.raises(ShaderError, match="over the limit"):
            expand(text, {"part.wgsl": part}, on=True)
    assert not expand(text, on=False).text.strip()
    forget_runaways()
    assert expand(text, on=True).text.strip() == "mended"


def test_a_sweep_pays_in_full_for_two_runaways_only(expand):
    text = "{% if n %}" + FOREVER + "{% endif %}"
    for n in range(1, 50):
        with pytest.raises(ShaderError, match=f"main.wgsl:1:.*limit of {'2,000,000' if n < 3 else '10,000'} steps"):
            expand(text, n=n)
    assert not expand(text, n=0).text.strip()


def test_init_refuses_a_runaway(tmp_path):
    write_project(tmp_path, {"main.wgsl": "#ifdef A\n#endif\n{{ n }}" + FOREVER})
    with pytest.raises(ConfigError, match="over the limit"):
        draft_config([tmp_path / "main.wgsl"], tmp_path, {}, [])

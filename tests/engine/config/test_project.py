import textwrap

import pytest

from foretrade.engine.backtesting.runner import check_plan
from foretrade.engine.cli.options import overrides_from
from foretrade.engine.config.nodes import ConfigError
from foretrade.engine.config.overrides import nested
from foretrade.engine.config.project import Project

FOREST = "{class: sklearn.ensemble.RandomForestClassifier, n_estimators: 9}"
LOGIT = "sklearn.linear_model.LogisticRegression"
HOLD = "method: buy_and_hold"
RULES = "rules: {enter: close > open}"


@pytest.fixture
def load(tmp_path):
    def load(text):
        (tmp_path / "s.yaml").write_text(textwrap.dedent(text).lstrip("\n"), encoding="utf-8")
        return Project.load(tmp_path / "s.yaml")

    return load


@pytest.fixture
def merged(load):
    """The settings of an entry over its defaults and under options, before they are checked."""

    def merged(defaults, entry, *assignments, **options):
        project = load(f"defaults: {{{defaults}}}\nstrategies:\n  a: {{{entry}}}")
        plan = project.plan("a", overrides_from(list(assignments), **options))
        return plan.source.plain()

    return merged


def test_the_four_forms(load):
    project = load(f"""
        defaults:
          broker: {{cash: 5000, market: us}}
        strategies:
          cases: {{method: geometric_cbr, params: {{neighbors: 50}}}}
          forest: {{features: [rsi(14)], target: direction, model: {FOREST}}}
          cross: {{{RULES}, broker: {{commission: 1e-3, tax: {{sell: 0.003}}}}}}
          mine: {{class: "never_loaded.py:Breakout", params: {{period: 20}}}}
    """)
    entries = [project.plan(name).entry for name in project.names]
    assert [entry.form for entry in entries] == ["method", "forecaster", "rules", "class"]
    assert {(entry.broker.cash, entry.broker.market) for entry in entries} == {(5000, "us")}
    assert float(entries[2].broker.commission.rate) == 0.001


@pytest.mark.parametrize(
    ("block", "default", "own", "expected"),
    [
        ("data", "{sample: AAPL, start: 2005}", "{file: a}", {"start": 2005, "file": "a"}),
        ("data", "{exchange: x, symbols: [A], timeframe: 1h}", "{file: a}", {"file": "a"}),
        ("data", "{dayfirst: true}", "{file: a}", {"dayfirst": True, "file": "a"}),
        ("data", "{file: a, actions: s, sheet: 1}", "{file: b}", {"sheet": "1", "file": "b"}),
        (
            "data",
            "{file: a, actions: s}",
            "{end: 2020}",
            {"file": "a", "actions": "s", "end": 2020},
        ),
        ("data", "{yahoo: A}", "{symbols: [0050]}", {"yahoo": ["0050"], "symbols": ["0050"]}),
        (
            "data",
            "{exchange: x, symbols: [A], ccxt: {timeout: 1}}",
            "{exchange: y}",
            {"exchange": "y", "symbols": ["A"]},
        ),
        ("size", "{percent: 50}", "{units: 10}", {"units": 10}),
        ("model", FOREST, f"{{class: {LOGIT}}}", {"class": LOGIT}),
        ("model", LOGIT, "{C: 2}", {"class": LOGIT, "C": 2}),
        ("model", f"{{class: {LOGIT}, C: 2}}", "{C: null}", {"class": LOGIT, "C": None}),
        ("target", "return", "{horizon: 5}", {"kind": "return", "horizon": 5}),
        ("target", "{horizon: 5}", "return", "return"),
        (
            "target",
            "{kind: action, threshold: 0.1, horizon: 5}",
            "{kind: return}",
            {"kind": "return", "horizon": 5},
        ),
        ("decision", "{probability: 0.6}", "{cost_benefit: true}", {"cost_benefit": True}),
        ("features", "[open, high]", "[low]", ["low"]),
        ("exits", "{max_hold: 5}", "null", None),
        (
            "broker",
            "{commission: 0.01}",
            "{commission: {minimum: 1}}",
            {"commission": {"rate": 0.01, "minimum": 1}},
        ),
        (
            "broker",
            "{capital_gains: {rules: us, rate: 0.3}}",
            "{capital_gains: {rules: uk}}",
            {"capital_gains": {"rules": "uk"}},
        ),
    ],
)
def test_how_a_block_merges_with_its_default(merged, block, default, own, expected):
    needed = {"features": "[close]", "model": LOGIT, block: own}
    entry = ", ".join(f"{key}: {value}" for key, value in needed.items())
    assert merged(f"{block}: {default}", entry)[block] == expected


@pytest.mark.parametrize(
    ("entry", "inherited"),
    [
        ("class: a.py:B", set()),
        (HOLD, {"size"}),
        (RULES, {"size", "exits"}),
        ("method: filter_rule", {"size", "exits"}),
        ("method: geometric_cbr", {"size", "exits", "train"}),
        ("target: action", {"size", "exits", "train", "model", "features"}),
        ("features: [open]", {"size", "exits", "train", "model"}),
    ],
)
def test_an_entry_takes_only_the_defaults_of_its_form(merged, entry, inherited):
    defaults = (
        f"features: [close], model: {FOREST}, train: {{window: 50}}, size: {{units: 1}}, "
        "exits: {max_hold: 3}, broker: {cash: 1}"
    )
    assert set(merged(defaults, entry)) == {entry.split(":")[0], "broker", *inherited}


def test_an_empty_block_keeps_the_default_costs(load):
    project = load(
        f"defaults: {{broker: {{market: uk}}}}\nstrategies:\n  a:\n    {HOLD}\n    broker:"
    )
    assert project.plan("a").entry.broker.market == "uk"


def test_default_params_belong_to_the_default_method(merged):
    defaults = "method: geometric_cbr, params: {neighbors: 5}"
    assert merged(defaults, "params: {days: 2}")["params"] == {"neighbors": 5, "days": 2}
    assert merged(defaults, "method: filter_rule") == {"method": "filter_rule"}
    assert merged(defaults, "method: numeric_cbr", "method=filter_rule") == {
        "method": "filter_rule"
    }


def test_set_wins_and_reads_its_value_as_yaml(merged):
    assignments = ["broker.cash=1e3", "rules.exit=close <= sma(5)", "strategies.a.size={units: 2}"]
    found = merged("broker: {cash: 5, lot: 1}", RULES, *assignments, "defaults.seed=3")
    assert found["broker"] == {"cash": 1000, "lot": 1}
    assert found["rules"] == {"enter": "close > open", "exit": "close <= sma(5)"}
    assert (found["size"], found["seed"]) == ({"units": 2}, 3)


def test_options_move_an_entry_to_other_data(merged):
    options = {"exchange": "kraken", "symbols": ["A/B,C/D"], "timeframe": "1h"}
    found = merged("data: {file: a.csv, dayfirst: true}", HOLD, **options)
    assert found["data"] == {"exchange": "kraken", "symbols": ["A/B", "C/D"], "timeframe": "1h"}


def test_a_plan_can_be_changed_again(load):
    plan = load("strategies: {a: {method: filter_rule, params: {n: 3}}}").plan("a")
    assert plan.changed(nested("params.k", 0.2)).entry.params == {"n": 3, "k": 0.2}


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("brokre: {cash: 1}", "unknown key `brokre`. Did you mean `broker`?"),
        ("broker: {comission: 0.1}", "broker: unknown key `comission`. Did you mean `commission`?"),
        ("broker: {commission: {minimun: 1}}", "Did you mean `minimum`?"),
        ("series: {vix: {file: a, lagg: 1d}}", "Did you mean `lag`?"),
        ("forecasters: {train: {featurs: [close]}}", "Did you mean `features`?"),
        ("forecasters: {a: {forecast: {scor: x}}}", "Did you mean `score`?"),
        ("params: {neighbours: 3}", "Did you mean `neighbors`?"),
        ("commission: 0.001", "It belongs under `broker`."),
        ("data: {size: {units: 1}}", "It belongs one level up"),
        ("size: {zzz: 1}", "The keys are: units, percent, risk."),
        ("broker: {slippage: 0.1%}", "broker.slippage: write 0.1% as 0.001"),
        ("broker: {commission: 0.1%}", "0.001"),
        ("size: {percent: 50%}", "write 50% as 50"),
        ("size: 10", "size: should be a block"),
        ("broker: {cash: -1}", "broker.cash: should be greater than 0"),
        ("broker: {cash: .inf}", "finite"),
        ("broker: {cash: yes}", "broker.cash: should be a number"),
        ("target: directon", "Did you mean `direction`?"),
        ("features: [rsii(14)]", "rsi"),
        ("model: {class: os.system}", "not an estimator"),
        ("model: {class: sklearn.svm.SVR, CC: 1}", "CC"),
    ],
)
def test_a_mistake_is_shown_on_its_line(load, line, message):
    project = load(f"strategies:\n  a:\n    method: geometric_cbr\n    {line}\n    seed: 1")
    with pytest.raises(ConfigError) as raised:
        check_plan(project.plan("a"))
    text = str(raised.value)
    assert "s.yaml, line 4: " in text
    assert message in text
    assert text.endswith(f"  4 |     {line}")


def test_a_mistake_in_the_defaults_or_an_option_is_shown_there(load):
    project = load(f"defaults:\n  broker: {{cashh: 1}}\nstrategies:\n  a: {{{HOLD}}}")
    with pytest.raises(ConfigError, match=r"line 2: .*`cash`"):
        project.plan("a")
    with pytest.raises(ConfigError, match=r"--set size\.unit: .*`units`"):
        project.plan("a", overrides_from(["size.unit=1"]))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no entries"),
        ("- a", "the file should be a block"),
        ("strategys: {}", "line 1: .*Did you mean `strategies`"),
        (f"mine: {{{HOLD}}}", "indented under `strategies:`"),
        ("strategies: [a]", "`strategies` should be a block"),
        ("strategies:\n  a:", "line 2: say what to run"),
        ("strategies:\n  a: 5", "line 2: an entry should be a block"),
        (f"strategies:\n  a: {{{HOLD}}}\n  a: {{{HOLD}}}", "line 3: `a` is given twice"),
        (f"strategies:\n  A: {{{HOLD}}}\n  a: {{{HOLD}}}", "differ only in case"),
        ("strategies:\n  a: {class: Breakout}", "my_strategy.py:Breakout"),
        ("strategies:\n  a: {class: a.py:B, size: {units: 1}}", "`size` does not apply"),
    ],
)
def test_files_of_the_wrong_shape(load, text, message):
    with pytest.raises(ConfigError, match=message):
        load(text).plan("a")


@pytest.mark.parametrize("name", ["..", "../up", "/abs", "a/b", "a\\b", "C:x", ".", "a.", "x" * 61])
def test_a_name_cannot_lead_out_of_the_output_folder(load, name):
    with pytest.raises(ConfigError, match="cannot name a folder"):
        load(f"strategies: {{'{name}': {{{HOLD}}}}}").plan(name)


def test_names_may_be_numbers_or_in_any_script(load):
    project = load(f"strategies: {{0050: {{{HOLD}}}, 台積電: {{{HOLD}}}, 'on': {{{HOLD}}}}}")
    assert [project.plan(name).name for name in project.names] == ["0050", "台積電", "on"]


def test_a_broken_entry_does_not_stop_another(load):
    project = load(f"strategies:\n  bad: {{seed: 1, seed: 2, zzz: 3}}\n  good: {{{HOLD}}}")
    assert project.plan("good").entry.method == "buy_and_hold"


def test_a_quoted_line_does_not_show_a_secret(load):
    data = "{exchange: x, symbols: [A], ccxt: {apiKey: hunter2, secret: 'hunter3'}}"
    with pytest.raises(ConfigError, match="apiKey") as raised:
        load(f"strategies:\n  a:\n    {HOLD}\n    data: {data}").plan("a")
    assert "hunter" not in str(raised.value)

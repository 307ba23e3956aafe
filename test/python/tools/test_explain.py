"""`explain`, as text and as a page."""

import json
import re
from html.parser import HTMLParser
from pathlib import Path

import pytest
from experts import grouped_gemm
from handwritten import scale

import raddle as rd


@rd.operator
def attend(query, key, value, valid):
    n, row, col, feat, out = rd.indices("n row col feat out")
    score = rd.sum(feat, query[n, row, feat] * key[n, col, feat])
    causal = col <= row
    present = valid[col] != 0
    weight = rd.softmax(col, score, where=causal & present)
    return rd.sum(col, weight * value[n, col, out]).to(rd.bf16).axes(n, row, out)


def line_of(text):
    lines = Path(__file__).read_text().splitlines()
    return f"test_explain.py:{next(n for n, x in enumerate(lines, 1) if text in x)}"


@pytest.fixture(scope="module", params=["sm_90a", "gfx942"])
def compiled(request):
    x = rd.bf16["N", "S", 64]
    return attend.compile(x, x, x, rd.i32["S"], target=request.param)


class Page(HTMLParser):
    """Each element as its name, its attributes and the text inside it."""

    def __init__(self, text):
        super().__init__()
        self.elements, self._open = [], []
        self.feed(text)
        assert not self._open

    def handle_starttag(self, name, attributes):
        self.elements.append({"": name, "text": "", **dict(attributes)})
        self._open += [self.elements[-1]] * (name != "meta")

    def handle_endtag(self, name):
        assert self._open.pop()[""] == name

    def handle_data(self, text):
        for element in self._open:
            element["text"] += text

    def all(self, name):
        return [element for element in self.elements if element[""] == name]


def sweep(compiled):
    """The kernel that attends. An earlier one summarizes `valid`."""
    return next(kernel for kernel in compiled.report["kernels"] if kernel["schedules"])


def test_the_text_speaks_in_the_specs_names(compiled):
    text, kernel = compiled.explain(), sweep(compiled)
    (schedule,), tiles = kernel["schedules"], kernel["tiles"]
    for expected in (
        f"{line_of('return rd.sum')}: sum over col for each n, row, out: fused\n.* by exp2",
        f"a tile is {tiles['rows']['extent']} of row by 64 of out, .* of col",
        f"Loop: {schedule['ii']} cycles a trip, .*by .*; {schedule['status']}",
        f"Role {len(schedule['roles']) - 1}: ",
        f"product over feat +{line_of('score =')}",
        f"load value +{line_of('return rd.sum')}",
        f"max over col.*{line_of('weight =')}",
        "Ring for key: ",
        f"{line_of('causal =')}: col <= row bounds the loop over col",
        rf"{line_of('present =')}: valid\[col\] != 0 is looked up before the loop",
    ):
        assert re.search(expected, text), expected
    (mask,) = kernel["masks"]
    assert 0.5 <= mask["trips"] / mask["trips_unmasked"] < 0.6


def test_positions_that_are_passed_over_are_reported():
    types = rd.bf16["T", 256], rd.bf16["E", 256, 256], rd.i32["E+1"]
    text = grouped_gemm.compile(*types, target="sm_90a", typical={"E": 8, "T": 4096}).explain()
    assert "t < offsets[e + 1] is tested at each e" in text


def test_a_mask_that_skips_nothing_says_so():
    @rd.operator
    def positive_part(x):
        i, j = rd.indices("i j")
        return rd.sum(j, x[i, j], where=x[i, j] > 0.5).axes(i)

    text = positive_part.compile(rd.f32["M", "N"], target="sm_90a").explain()
    assert "x[i, j] > 0.5 skips nothing" in text


def test_the_budgets_agree_with_the_solvers(compiled):
    kernel = sweep(compiled)
    (schedule,) = kernel["schedules"]
    spare = [
        role["registers"] - role["reserved_registers"] - step["live_registers"]
        for role in schedule["roles"]
        for step in role["steps"]
        if role["name"] == "compute"
    ]
    assert min(spare) == kernel["spare_registers"]
    rings = sum(ring["depth"] * ring["slot_bytes"] for ring in schedule["rings"])
    assert 0 < rings <= kernel["shared_bytes"] <= kernel["shared_capacity"]


def test_the_page_draws_every_step_and_links_it_to_its_line(compiled, tmp_path):
    compiled.save(tmp_path)
    assert rd.load(tmp_path).explain(html=tmp_path / "page.html") == compiled.explain()
    page = Page((tmp_path / "page.html").read_text())
    headings = {heading["text"] for heading in page.all("h3")}
    assert {"Fusion", "The steady state", "Rings", "Registers", "Shared memory"} <= headings
    rows = {f"#{row['id']}": row["text"] for row in page.all("tr") if "id" in row}
    links = [link for link in page.all("a") if "href" in link]
    (schedule,) = sweep(compiled)["schedules"]
    for step in (step for role in schedule["roles"] for step in role["steps"]):
        assert any(f"\n{step['name']}: {step['cycles']} cycles" in x["text"] for x in links)
    leads = {rows[x["href"]] for x in links if x["text"].startswith("product over feat\n")}
    assert len(leads) == 1
    assert "score = rd.sum(feat" in leads.pop()
    assert all(link["href"] in rows for link in links)
    assert not any("src" in element for element in page.elements)
    assert "url(" not in page.all("style")[0]["text"]


def test_a_notebook_gets_the_page_under_ids_of_its_own(compiled):
    first, second = (Page(compiled.explain()._repr_html_()) for _ in range(2))
    assert len(first.all("svg")) >= 2
    assert not first.all("body")
    assert {x.get("id") for x in first.elements} & {x.get("id") for x in second.elements} == {None}


def test_names_never_become_code(compiled):
    odd = "\"'></style></title><script>&"
    names = r"\b(attend\w*|query|key|value|row|col|feat|out|test_explain|H100|MI300X)\b(?!\":)"
    report = re.sub(names, lambda x: x[0] + json.dumps(odd)[1:-1], json.dumps(compiled.report))
    renamed = rd.Compiled(compiled._files | {"report.json": report.encode()})
    page, plain = (Page(x.explain().page()) for x in (renamed, compiled))
    assert f"attend{odd}" in page.all("h1")[0]["text"]
    assert {(x[""], *x) for x in page.elements} == {(x[""], *x) for x in plain.elements}
    assert page.all("style") == plain.all("style")


def test_a_kernel_with_no_loop_has_a_page_and_bad_paths_are_named(tmp_path):
    assert "scale_0" in Page(scale().explain().page()).all("h2")[0]["text"]
    with pytest.raises(rd.Error, match="must be the path"):
        scale().explain(html=True)
    with pytest.raises(rd.Error, match="cannot write"):
        scale().explain(html=tmp_path)

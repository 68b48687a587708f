import json
import runpy
import zipfile

import openpyxl
import pytest
from openpyxl.chart import BarChart, Reference

from agent.errors import SkillError, ToolError
from agent.sandboxes import BubblewrapSandbox
from agent.skills import load_skills

SKILL = "---\nname: Style\ndescription: Use when: writing café menus\n---\n\n# Style\n\nBe brief.\n"


def test_files_and_folders_of_both_kinds_are_found(tmp_path):
    (tmp_path / "deploy").mkdir()
    (tmp_path / "deploy/skill.md").write_text("---\ndescription: >\n  Ships\n  it.\n---\nSteps")
    (tmp_path / "Code Review.MD").write_text("# Review\n\nReads a diff\nwith care.\n\nThe secret sauce.")
    (tmp_path / "README.md").write_text("Not a skill")
    skills = load_skills(["xlsx", tmp_path, str(tmp_path / "deploy")])
    assert list(skills.by_name) == ["xlsx", "code-review", "deploy"]
    assert skills.prompt.endswith("- code-review: Reads a diff with care.\n- deploy: Ships it.")
    assert not load_skills([])
    assert load_skills([]).prompt == ""


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("newline", ["\n", " \r\n", "\r"])
def test_a_skill_is_read_however_it_was_saved(tmp_path, encoding, newline):
    (tmp_path / "a.md").write_bytes(SKILL.replace("\n", newline).encode(encoding))
    skill = load_skills([tmp_path / "a.md"]).by_name["style"]
    assert skill.description == "Use when: writing café menus"
    assert skill.text.split() == ["#", "Style", "Be", "brief."]


@pytest.mark.parametrize(
    ("files", "source", "cause"),
    [
        ({}, "xslx", "built-in skill: xlsx"),
        ({}, ".", "holds no skill"),
        ({"a.txt": "Hi"}, "a.txt", "not a Markdown file"),
        ({"a.md": "---\nname: a\n---\n"}, "a.md", "is empty"),
        ({"a.md": "x" * 300_000}, "a.md", "over 200,000 bytes"),
        ({"a.md": "---\nname: ../up\n---\nHi"}, "a.md", "cannot name"),
        ({"a.md": SKILL, "b.md": SKILL + "More"}, ".", "Two skills are named style"),
    ],
)
def test_a_bad_skill_is_refused_with_the_cause(tmp_path, files, source, cause):
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    with pytest.raises(SkillError, match=cause):
        load_skills([tmp_path / source])


async def test_using_a_skill_brings_its_files_but_nothing_hidden_or_linked(tmp_path):
    for name, text in {
        "SKILL.md": SKILL + "{skill_dir}/run",
        "run": "#!/bin/sh\necho ran",
        ".env": "x",
    }.items():
        (tmp_path / name).write_text(text)
    (tmp_path / "link").symlink_to(tmp_path / ".env")
    async with BubblewrapSandbox() as sandbox:
        tool = load_skills([tmp_path]).tool(sandbox)
        assert "Be brief.\n/tmp/skills/style/run" in (await tool.run({"name": "style"})).text
        assert (await sandbox.exec("cd /tmp/skills/style; ls -A; ./run")).stdout == b"run\nran\n"
        with pytest.raises(ToolError, match="The skills are: style"):
            await tool.run({"name": "other"})


@pytest.fixture
def recalculate(tmp_path, capsys):
    script = tmp_path / "recalculate.py"
    script.write_bytes(load_skills(["xlsx"]).by_name["xlsx"].files["recalculate.py"])

    def recalculate(*cells):
        book = openpyxl.Workbook()
        for cell in cells:
            book.active.append([cell])
        chart = BarChart()
        chart.add_data(Reference(book.active, 1, 1, 1, 2))
        book.active.add_chart(chart, "C1")
        book.save(tmp_path / "book.xlsx")
        try:
            runpy.run_path(str(script))["main"](tmp_path / "book.xlsx")
        except SystemExit as failure:
            return failure.code, json.loads(capsys.readouterr().out)
        return 0, json.loads(capsys.readouterr().out)

    return recalculate


def test_recalculation_stores_results_and_keeps_formulas_and_charts(recalculate, tmp_path):
    cells = [-100, 110, "=IRR(A1:A2)", '=IF(A1<0,"","IFS(")', "=_xlfn.XLOOKUP(110,A1:A2,A1:A2)", "=Z9"]
    code, report = recalculate(*cells)
    assert (code, report["errors"], report["formulas"]) == (0, [], 4)
    path = tmp_path / "book.xlsx"
    assert openpyxl.load_workbook(path, data_only=True).active["A3"].value == pytest.approx(0.1)
    assert [cell.value for cell in openpyxl.load_workbook(path).active["A"]] == cells
    with zipfile.ZipFile(path) as package:
        assert "xl/charts/chart1.xml" in package.namelist()


@pytest.mark.parametrize(
    ("formula", "reported"),
    [
        ("=1/0", '"Sheet!A2", "error": "#DIV/0!"'),
        ("=Gone!A1", '"Sheet!A2", "error": "#REF!"'),
        ("=A2+1", '"Sheet!A2", "error": "#CIRC!"'),
        ("=SUM(A1", "Sheet!A2"),
        ("=IFERROR(NOSUCH(1),0)", "NOSUCH"),
        ("=XLOOKUP(1,A1:A1,A1:A1)", "_xlfn.XLOOKUP"),
        ("#N/A", '"Sheet!A2", "error": "#N/A"'),
    ],
)
def test_recalculation_fails_and_names_the_fault(recalculate, formula, reported):
    code, report = recalculate(1, formula)
    assert code == 1
    assert reported in json.dumps(report)

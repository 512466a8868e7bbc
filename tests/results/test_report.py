"""report.html, in a browser."""

import json
import os
import re
import shutil

import pytest
from selenium import webdriver
from selenium.webdriver.common.by import By
from selenium.webdriver.support.ui import WebDriverWait

import phyloacc_gpu
from benchmarks.large_results import tile
from phyloacc_gpu.results import report
from tests.conftest import skip_outside_ci
from tests.support.finished_runs import ACCELERATED, copy_of_birds, copy_of_example, run_example
from tests.support.runs import EXAMPLE, read_table

FLAGS = (
    "headless disable-gpu disable-quic no-first-run disable-background-networking disable-component-update disable-sync"
)


@pytest.fixture(scope="module")
def browser():
    chromium, driver = shutil.which("chromium") or shutil.which("chromium-browser"), shutil.which("chromedriver")
    if not chromium or not driver:
        skip_outside_ci("the report is tested in Chromium, with chromedriver")
    options = webdriver.ChromeOptions()
    options.binary_location = chromium
    for flag in [*FLAGS.split(), "window-size=1280,1000", *["no-sandbox"] * (os.geteuid() == 0)]:
        options.add_argument(f"--{flag}")
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as browser:
        yield browser


def wait(browser, condition):
    WebDriverWait(browser, 60, 0.05).until(lambda _: condition())


def show(browser, out):
    browser.get((out / "report.html").as_uri())
    wait(browser, lambda: browser.execute_script("return document.body.dataset.ready"))
    assert browser.get_log("browser") == []
    assert browser.execute_script("return performance.getEntriesByType('resource').length") == 0


def texts(browser, selector):
    return browser.execute_script(
        "return [...document.querySelectorAll(arguments[0])].map(e => e.textContent)", selector
    )


def test_the_table_sorts_searches_and_shows_each_locus(browser, tmp_path):
    out = copy_of_example(tmp_path)
    rows = read_table(out / "loci.tsv")
    show(browser, out)
    assert texts(browser, ".cards strong")[:2] == ["4", "0"]
    assert sorted(texts(browser, "#table td:first-child")[:4]) == sorted(ACCELERATED)
    assert len(texts(browser, "#evidence .point")) == 4
    assert {"divers", "walkers"} == set(texts(browser, "#totals text[text-anchor=end]")[:2])

    heading = browser.find_element(By.XPATH, "//*[@id='table']//th[.='sites']")
    for is_descending in (True, False):
        heading.click()
        found = [int(text) for text in texts(browser, "#table td:nth-last-child(2)")]
        assert found == sorted((int(row["sites"]) for row in rows), reverse=is_descending)

    browser.find_element(By.ID, "search").send_keys("l11")
    assert texts(browser, "#table td:first-child") == ["L11"]
    browser.find_element(By.CSS_SELECTOR, "#table tbody tr").click()
    wait(browser, lambda: texts(browser, "#locus h3") == ["L11"])
    orange = texts(browser, "#locus path[stroke='#d9480f'] title")
    assert {text.split(":")[0] for text in orange} == set(rows[11]["accelerated_m1"].split(","))
    assert texts(browser, "#locus text").count("lizard") == 2


def test_a_long_table_grows_as_it_is_scrolled_and_is_searched_whole(browser, tmp_path):
    tile(copy_of_example(tmp_path) / "results.h5", tmp_path / "results.h5", 250)
    phyloacc_gpu.open_results(tmp_path).report()
    show(browser, tmp_path)
    assert len(texts(browser, "#table tbody tr")) == 100
    assert "q_value" in texts(browser, "#table th")
    scroll = (
        "document.querySelector('.scroll').scrollTop = 1e6; return document.querySelector('#table tbody').rows.length"
    )
    wait(browser, lambda: browser.execute_script(scroll) == 250)
    last = texts(browser, "#table td:first-child")[-1]
    browser.find_element(By.ID, "search").send_keys(last)
    assert last in texts(browser, "#table td:first-child")


def test_users_names_stay_text(browser, tmp_path):
    names, species = ['</script><img src=x onerror="document.title=1">', "=1+1", "{{ 7*7 }} ñ <!--"], "<b>&amp"
    for name in ("loci.fa", "neutral.mod"):
        (tmp_path / name).write_text((EXAMPLE / name).read_text().replace("crow", species))
    lines = [f"x\t{100 * index}\t{100 * index + 100}\t{name}\n" for index, name in enumerate(names)]
    (tmp_path / "loci.bed").write_text("".join(lines), encoding="utf-8")
    files = {"alignment": tmp_path / "loci.fa", "bed": tmp_path / "loci.bed", "model": tmp_path / "neutral.mod"}
    out = tmp_path / "<i>out"
    results = run_example(out, **files, coalescent_tree=None, mode="st", targets=[species])
    show(browser, out)
    assert sorted(texts(browser, "#table td:first-child")) == sorted(names)
    assert species in texts(browser, "#locus text")
    assert texts(browser, "h1") == ["Rate shifts in <i>out"]
    assert texts(browser, "img, b, h1 i") == []
    assert [row["locus"] for row in read_table(out / "loci.tsv")] == [names[0], "'=1+1", names[2]]
    assert results.loci().index.tolist() == names


def test_a_trait_has_its_figure_and_its_name_stays_text(browser, tmp_path):
    name, out = "</section><b>$\\x$ {{ 7*7 }}", copy_of_birds(tmp_path)
    (tmp_path / "traits.tsv").write_text((EXAMPLE / "birds" / "traits.tsv").read_text().replace("diving", name))
    with phyloacc_gpu.open_results(out) as results:
        for chosen in (name, "lifespan"):
            results.traits(tmp_path / "traits.tsv", traits=[chosen])
    show(browser, out)
    assert texts(browser, "#traits h3") == [name, "lifespan"]
    assert texts(browser, "#traits .cards strong")[0] == "8"
    assert browser.execute_script("return [...document.images].map(image => image.naturalWidth > 500)") == [True, True]
    assert texts(browser, "b") == []


@pytest.mark.parametrize(("bed", "targets", "rows"), [("a\t5\t5\n", ["divers"], 0), ("a\t5\t5\nb\t0\t90\n", [], 1)])
def test_a_run_without_results_or_without_targets_has_a_report(browser, tmp_path, bed, targets, rows):
    (tmp_path / "loci.bed").write_text(bed)
    results = run_example(tmp_path / "out", bed=tmp_path / "loci.bed", targets=targets)
    show(browser, results.out)
    assert len(texts(browser, "#table tbody tr")) == rows
    assert "no_data" in texts(browser, "#quality th")
    assert len(read_table(results.export() / "phyloacc" / "phyloacc_rate_postZ_M2.txt")) == rows


def test_the_views_keep_to_their_budget_and_calls_come_first(tmp_path, monkeypatch):
    monkeypatch.setattr(report, "MOST_VIEW_BYTES", 6000)
    page = phyloacc_gpu.open_results(copy_of_example(tmp_path)).report(overwrite=True).read_text(encoding="utf-8")
    data = json.loads(re.search('type="application/json">(.*?)</script>', page)[1])
    assert sum(map(len, data["views"])) <= 6000
    assert 4 <= len(data["rows"]) == len(data["views"]) < 20
    assert {row[0] for row in data["rows"][:4]} == set(ACCELERATED)

"""The report in a browser. `open_report_page` also fails on any script error, injected element or network request."""

import pytest
from playwright.sync_api import expect

from lexloom_registry import load
from tests.support import PHONE_WIDTH, open_report_page

READ_CAMERA_EYE = "plot => ['x', 'y', 'z'].map(axis => plot.layout.scene.camera.eye[axis])"


@pytest.fixture(scope="module")
def page(job, browser):
    with open_report_page(browser, job.result["report"]) as report_page:
        yield report_page


@pytest.mark.parametrize(
    ("selector", "expected_count"),
    [
        ("[data-plot=singularValues] .js-line", 2),
        ("[data-plot=heatMap] .hm image", 4),
        ("[data-plot=mds] .scatterlayer .point", 4 * 60),
        (".axes tr", 2 * 6),
        (".neighbors", 2),
    ],
)
def test_report_has_elements_for_each_space_and_distance(page, selector, expected_count):
    assert page.locator(selector).count() == expected_count


def test_analogy_plot_has_bars(page):
    assert page.locator("[data-plot=analogies] .bars .point").count() > 0


def test_study_section_lists_every_pair(page):
    assert page.locator("#study li").count() == 6


def test_distance_name_is_explained_where_it_first_appears(page):
    assert page.inner_text("main").split("w2v-h0")[1].strip().startswith("Bottleneck distance between the H0 diagrams")


def test_navigation_scrolls_to_the_scores(page):
    page.click("nav >> text=Spaces")
    expect(page.locator("#scores h2")).to_be_in_viewport()


def test_commands_name_a_store_that_is_not_the_default(job, page):
    assert page.inner_text(".banner .command code").endswith(f" --store {job.store}")


def test_score_table_matches_run_result(job, page):
    assert f"{job.result['scores']['words']['lee-50']:.3f}" in page.inner_text("#scores")


def test_correlation_table_matches_study(job, page):
    for row in load("news-study", job.store).correlations:
        assert f"{row['first']}\t{row['second']}\t{row['mantel']:.3f}" in page.inner_text("#correlations")


def test_cloud_table_shows_covering_radius(page):
    assert "covering radius" in page.inner_text("#clouds")


@pytest.mark.parametrize(
    ("selector", "position"), [("[data-plot=mds] .point", None), ("[data-plot=heatMap] .hm image", {"x": 2, "y": 2})]
)
def test_tooltip_shows_markup_as_text(page, selector, position):
    target = page.locator(selector).first
    target.scroll_into_view_if_needed()
    target.hover(force=True, position=position)
    page.locator("#tooltip").wait_for()
    tooltip_text = page.inner_text("#tooltip")
    assert "<b>0" in tooltip_text
    assert "</script><img src=x onerror=alert(1)>" in tooltip_text


def test_selecting_pair_updates_disagreements(page):
    previous_text = page.inner_text("#disagreements")
    page.select_option("#pair-select", index=3)
    assert page.locator("#disagreements tr").count() == 9
    assert page.inner_text("#disagreements") != previous_text


def test_selecting_layer_redraws_example(page):
    example = page.locator(".example[data-name=gpt2]")
    previous_html = example.locator("[data-plot=diagram]").inner_html()
    example.locator("select.layer").select_option("0")
    assert example.locator("[data-plot=diagram]").inner_html() != previous_html
    assert example.locator("[data-plot=path] .scatterlayer .point").count() > 100


def test_reset_restores_the_camera_of_a_rotated_path(page):
    plot = page.locator("[data-plot=path3d]").first
    plot.hover()
    initial_eye, box = plot.evaluate(READ_CAMERA_EYE), plot.bounding_box()
    page.mouse.down()
    page.mouse.move(box["x"] + 60, box["y"] + 100, steps=3)
    page.mouse.up()
    assert plot.evaluate(READ_CAMERA_EYE) != pytest.approx(initial_eye)
    plot.locator("[data-title^='Reset camera']").click()
    assert plot.evaluate(READ_CAMERA_EYE) == pytest.approx(initial_eye)


def test_back_keeps_the_menu_and_the_table_in_agreement(job, browser):
    with open_report_page(browser, job.result["report"], plots=None) as page:
        page.select_option("#pair-select", index=3)
        first, second = page.input_value("#pair-select").split(" and ")
        page.goto("about:blank")
        page.go_back()
        expect(page.locator("#pair-select")).to_have_value(f"{first} and {second}")
        expected_titles = ["Agreement", "Text", f"Nearest by {first}", f"Nearest by {second}"]
        expect(page.locator("#disagreements th")).to_have_text(expected_titles)


@pytest.fixture(scope="module")
def phone_page(job, browser):
    with open_report_page(browser, job.result["report"], PHONE_WIDTH, plots=None) as report_page:
        yield report_page


def measure_swipe_scroll(page, kind):
    """Swipe upwards across the first plot of that kind, and return how many pixels the page scrolled."""
    plot = page.locator(f"[data-plot={kind}]").first
    plot.evaluate("plot => plot.scrollIntoView({block: 'center'})")
    plot.locator(".main-svg").first.wait_for()
    start, session = page.evaluate("scrollY"), page.context.new_cdp_session(page)
    for event_type, y in ("touchStart", 480), ("touchMove", 440), ("touchMove", 380), ("touchCancel", None):
        points = [{"x": 180, "y": y}] if y else []
        session.send("Input.dispatchTouchEvent", {"type": event_type, "touchPoints": points})
        page.evaluate("new Promise(requestAnimationFrame)")
    return page.evaluate("scrollY") - start


@pytest.mark.parametrize("kind", ["mds", "path3d"])
def test_swipe_across_a_plot_scrolls_the_page(phone_page, kind):
    assert measure_swipe_scroll(phone_page, kind) > 20


def test_path_takes_swipes_once_touch_rotation_is_enabled(phone_page):
    phone_page.locator(".touch-toggle input").first.check()
    distance = measure_swipe_scroll(phone_page, "path3d")
    phone_page.locator(".touch-toggle input").first.uncheck()
    assert distance == 0


def test_texts_use_the_width_of_a_phone(phone_page):
    assert phone_page.locator("#disagreements .text-card").first.bounding_box()["width"] > 300

"""The page, in Chromium."""

import shutil

import pytest

sync_api = pytest.importorskip("playwright.sync_api")
expect = sync_api.expect

BELL = "Bell <script>alert(1)</script>"
VIEWS = ["/", "/?q=f", "/?user=di&versus=people", "/?item=F", "/?cart=F&cart=A", "/?user=who"]


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs chromium on PATH")
    with sync_api.sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def page(browser, running):
    """A page that fails its test if it logs an error, opens a dialog or fetches anything."""
    page, faults = browser.new_page(base_url=str(running.base_url)), []
    page.on("console", lambda message: faults.append(message.text))
    page.on("dialog", lambda dialog: faults.append(dialog.message) or dialog.dismiss())
    page.on("request", lambda sent: sent.is_navigation_request() or faults.append(sent.url))
    yield page
    page.close()
    assert faults == []


def card(page, heading):
    return page.locator("section", has=page.get_by_role("heading", name=heading))


def search(page, text):
    page.get_by_role("searchbox").fill(text)
    page.get_by_role("button", name="Search").click()


def test_the_overview_names_stale_models_and_trending_items(page):
    page.goto("/")
    expect(card(page, "Models").locator("li", has_text="people")).to_contain_text("stale")
    expect(card(page, "Trending").locator("ol > li")).to_have_count(6)


def test_a_users_history_stands_beside_two_explained_lists(page, running):
    page.goto("/")
    search(page, "AN")
    page.get_by_role("link", name="User ann").click()
    expect(card(page, "Latest history").get_by_role("link")).to_have_text(
        ["F" * 300, BELL, "Apple"]
    )
    [best, *_] = running.get("/recommend?user=ann").json()
    first = card(page, "Recommended").locator("ol > li").first
    expect(first.get_by_role("link").first).to_have_text(best["title"])
    reasons = running.get(f"/explain?user=ann&item={best['item_id']}").json()
    expect(first.locator(".reasons rect")).to_have_count(3 + 1)
    expect(first.locator(".reasons li").last).to_contain_text(f"{len(reasons) - 3} more")

    page.get_by_label("beside").select_option("people")
    page.get_by_role("button", name="Show").click()
    expect(page).to_have_url("/?user=ann&model=default&versus=people")
    expect(card(page, "Recommended")).to_have_count(2)


def test_an_item_shows_its_neighbours_and_activity_and_goes_into_a_cart(page):
    page.goto("/")
    search(page, "bell script")
    page.get_by_role("link", name=BELL, exact=True).click()
    expect(page.get_by_role("heading", level=1)).to_contain_text(BELL)
    expect(card(page, "Activity")).to_contain_text("3 in all")
    page.get_by_role("link", name=f"Add {BELL} to the cart").click()
    page.get_by_role("link", name="Add Apple to the cart").click()
    expect(page).to_have_url("/?cart=B&cart=A")
    expect(card(page, "Goes with it")).to_contain_text("Comet")
    page.get_by_role("link", name="Remove Apple from the cart").click()
    expect(page).to_have_url("/?cart=B")


def test_ids_stay_text(page):
    page.goto("/?q=<i>")
    page.get_by_role("link", name="User <i>flo</i>").click()
    expect(page).to_have_title("User <i>flo</i> · cfdb")
    expect(page.locator("i")).to_have_count(0)


@pytest.mark.parametrize("width", [360, 1280])
def test_no_view_is_wider_than_the_screen(page, width):
    page.set_viewport_size({"width": width, "height": 700})
    for view in VIEWS:
        assert page.goto(view).ok
        assert page.evaluate("document.documentElement.scrollWidth") <= width, view

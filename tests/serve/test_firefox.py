"""The page in Debian's Firefox, which Playwright cannot drive."""

import shutil

import pytest
from fakes.provider import Say, Status, use
from selenium import webdriver
from selenium.webdriver import ActionChains, Keys
from serve.harness import TOKEN, until

FIREFOX, DRIVER = shutil.which("firefox-esr") or shutil.which("firefox"), shutil.which("geckodriver")
OFFLINE = {
    "network.dns.disabled": True,
    "network.proxy.type": 0,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
}

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not (FIREFOX and DRIVER), reason="See .ci/run.")]


class Firefox(webdriver.Firefox):
    def one(self, selector):
        return until(lambda: [e for e in self.find_elements("css selector", selector) if e.is_displayed()])[0]

    def shows(self, selector, *texts):
        read = "return [...document.querySelectorAll(arguments[0])].map((node) => node.textContent)"
        until(lambda: self.execute_script(read, selector) == list(texts))

    def send(self, text):
        self.one("#prompt").send_keys(text, Keys.ENTER)


@pytest.fixture(scope="module")
def firefox():
    options = webdriver.FirefoxOptions()
    options.binary_location = FIREFOX
    options.add_argument("--headless")
    options.ignore_local_proxy_environment_variables()
    for name, value in OFFLINE.items():
        options.set_preference(name, value)
    with Firefox(options, webdriver.FirefoxService(DRIVER)) as browser:
        yield browser


@pytest.fixture
def page(firefox, serve):
    firefox.get(f"{serve().base_url}?token={TOKEN}")
    return firefox


def test_streaming_an_upload_a_reload_and_approvals(page, provider, gate, paid, tmp_path):
    calls = [use("pay", amount=amount) for amount in (1, 2, 3)]
    provider.script(Say("I will **pay**:\n\n```python\npass\n```", calls, gate=gate), "Done.")
    (tmp_path / "bills.txt").write_text("Three bills.")
    page.find_element("id", "chooser").send_keys(str(tmp_path / "bills.txt"))
    page.send("Pay")
    page.shows(".answer strong, .keyword", "pay", "pass")
    page.one("#prompt").send_keys("A draft")
    page.refresh()
    page.shows(".user, .prompt .chip", "bills.txt", "Pay")
    assert page.one("#prompt").get_property("value") == "A draft"
    gate.set()
    page.shows("#count", "3 calls are waiting for your approval.")
    ActionChains(page).double_click(page.one(".approval:last-child .deny")).perform()
    page.shows(".state", "Waiting for approval", "Waiting for approval", "Denied")
    page.one("#approve-all").click()
    page.shows(".state", "Done", "Done", "Denied")
    assert paid == [1, 2] and "Three bills." in str(provider.requests[0].body)


def test_a_rejection_an_edit_and_an_output_limit(page, provider):
    provider.script(Status(400, "Filtered."), Say("Tea and cof", finish="length"), "fee.")
    page.send("Rude")
    assert "Filtered." in page.one("#notice").text
    page.one("#prompt").send_keys(Keys.UP)
    page.send(" no more")
    page.shows("#notice p", "The answer was cut off at the model's output limit.")
    page.one("#continue").click()
    page.shows(".user, .answer", "Rude no more", "Tea and coffee.")
    until(lambda: page.switch_to.active_element.get_attribute("id") == "prompt")

"""`ui/session.py` asks Streamlit's runtime for what its public API lacks. Run this before raising Streamlit's bound."""

from playwright.sync_api import expect

from browser.driving import served

PAGE = """
import streamlit as st
from vitviz.ui import session

def copies():
    context = session.get_script_run_ctx()
    return len(context.uploaded_file_mgr.get_files(context.session_id, [uploaded.file_id]))

st.text(f"This is {session._session_id()}")
st.text(f"Connected: {session._is_connected(st.query_params.get('about', session._session_id()))}")
if uploaded := st.file_uploader("File"):
    before = copies()
    session.Session("browser", "tab", None, None).discard_uploads([uploaded])
    st.text(f"Copies: {before}, then {copies()}")
"""


def test_uploads_are_freed_and_closed_tabs_are_known(visit, tmp_path):
    (tmp_path / "page.py").write_text(PAGE)
    flags = ["--server.headless=true", "--server.address=127.0.0.1", "--browser.gatherUsageStats=false"]
    with served(["streamlit", "run", "page.py", *flags, "--server.port"], tmp_path) as server:
        first = visit(server.url, wait=False).page
        expect(first.get_by_text("Connected: True")).to_be_visible()
        first.locator("input[type=file]").set_input_files(tmp_path / "page.py")
        expect(first.get_by_text("Copies: 1, then 0")).to_be_visible()

        name = first.get_by_text("This is").inner_text().removeprefix("This is ")
        second = visit(f"{server.url}?about={name}", wait=False).page
        expect(second.get_by_text("Connected: True")).to_be_visible()
        first.goto("about:blank")
        second.reload()
        expect(second.get_by_text("Connected: False")).to_be_visible()

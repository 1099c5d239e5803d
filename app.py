"""streamlit run app.py"""

from vitviz.ui.main import run

run()

"""The Streamlit app. It holds no arithmetic: all that it shows comes from the library."""

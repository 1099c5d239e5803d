"""The explorer's script and style, as text, and the page that holds both in one file."""

import re
from importlib.resources import files

_HERE = files("vitviz.viewer")
_IMPORT = re.compile(r'^import \{[^}]*\} from "\./\w+\.js";\n', re.MULTILINE)


def _joined_modules() -> str:
    """One module, since neither a component nor a lone file can import another.

    So the modules share their top-level names, and none may use another's until `mount` is called.
    """
    modules = sorted((file for file in (_HERE / "js").iterdir() if file.name.endswith(".js")), key=str)
    return "\n".join(_IMPORT.sub("", module.read_text("utf-8")) for module in modules)


SCRIPT = _joined_modules()
STYLE = (_HERE / "viewer.css").read_text("utf-8")
PAGE = (
    f"""<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<link rel="icon" href="data:,">
<style>{STYLE}</style>
<body class="standalone">
<h1></h1>
<script type="text/plain" id="payload">""",
    f"""</script>
<script type="module">
{SCRIPT}
mountInFile();
</script>
</html>
""",
)
"""What stands before and after a payload in base64."""

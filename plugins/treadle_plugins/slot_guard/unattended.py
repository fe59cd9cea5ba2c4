"""The variables that keep a program in a slot from waiting for a person.

No command has a terminal or any input, so a plain prompt fails at once. What is left are the programs that
open a window or reach the person's desktop, and those that keep running until they are stopped.
"""

UNATTENDED = {
    # Test runners do not watch for changes, and pnpm, Yarn and npx ask nothing.
    "CI": "true",
    # Git takes the message that it has proposed, and refuses an empty one.
    **dict.fromkeys(("GIT_EDITOR", "GIT_SEQUENCE_EDITOR", "EDITOR", "VISUAL"), "true"),
    **dict.fromkeys(("GIT_PAGER", "PAGER"), "cat"),
    "GIT_TERMINAL_PROMPT": "0",
    # When this is empty, git does not fall back on `core.askPass` or `SSH_ASKPASS`.
    "GIT_ASKPASS": "",
    "SSH_ASKPASS_REQUIRE": "never",
    "GCM_INTERACTIVE": "never",
    "PIP_NO_INPUT": "1",
    # A locked keyring asks on the desktop, and an open one would hand out the person's passwords.
    "PYTHON_KEYRING_BACKEND": "keyring.backends.null.Keyring",
    "COREPACK_ENABLE_DOWNLOAD_PROMPT": "0",
    "PLAYWRIGHT_HTML_OPEN": "never",
    # With `CI` alone, Yarn would refuse to record a dependency that an agent has added.
    "YARN_ENABLE_IMMUTABLE_INSTALLS": "false",
}

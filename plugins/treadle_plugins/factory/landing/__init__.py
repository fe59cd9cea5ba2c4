"""From work that has passed to a commit on the target. Git runs in the user's repository here."""

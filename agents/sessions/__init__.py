"""Reading sessions whole: as a transcript, in a search, and as a Markdown file."""

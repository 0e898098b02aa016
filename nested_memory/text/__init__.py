"""Work on plain text, with no database: terms, stems, secrets, literals and display."""

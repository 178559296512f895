"""The covey command. Modules here import their job inside the command, so that --help is quick."""

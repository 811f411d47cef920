"""One function for each command. Import the module that you need: only some of them need torch."""

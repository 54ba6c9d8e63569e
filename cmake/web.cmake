# The web page.

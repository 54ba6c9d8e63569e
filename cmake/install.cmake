install(TARGETS samovar)

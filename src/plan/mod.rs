//! Static planning: an offset for every buffer of a graph whose shapes are known.

"""Topics on the document manifold (Cai, Mei, Han and Zhai 2008), and the collocations in them."""

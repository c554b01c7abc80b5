/* The model's numbers. They are embedded as bytes, so nothing in a model can become code. */

alignas(64) const unsigned char tables[] = {
#embed "tables.bin"
};

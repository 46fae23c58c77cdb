/* Sector 0 holds the program. Sectors 4 and 5 are the slots. */
MEMORY {
    CODE (rx) : ORIGIN = 0x08000000, LENGTH = 16K
    RAM (rw) : ORIGIN = 0x20000000, LENGTH = 128K
}

/* Far less than the machine has: the core's budget, so that passing it fails the build. */
MEMORY {
    CODE (rx) : ORIGIN = 0x00000000, LENGTH = 13K
    RAM (rw) : ORIGIN = 0x20000000, LENGTH = 8K
}

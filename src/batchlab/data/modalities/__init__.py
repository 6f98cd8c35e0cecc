"""The kinds of data that batchlab brings: images, audio, and arrays."""

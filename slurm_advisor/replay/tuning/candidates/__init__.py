"""The changes worth trying, by where the waiting comes from."""

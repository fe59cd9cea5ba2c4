"""A sandbox's limits. The kernel holds a file's size, and the engine looks at the rest while a command runs.

The kernel's own limit on memory counts address space, of which Chromium, the JVM, Go and node reserve far
more than a machine has. Its limit on processes passes over root, and cgroups are rarely a user's to make.
"""

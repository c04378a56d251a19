"""The contrast folder: reading, writing and checking it; captions; pictures in and out.

Import from the submodules. An edit needs only `pictures`, and should not pay for the rest.
"""

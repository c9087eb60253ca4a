"""Turn a book into an audiobook.

    reading -> plan -> speaking -> store -> writing

`reading` gives chapters of text, and `plan` cuts those into units of about a paragraph. `speaking`
asks a cluster for the units that the work `store` lacks, and `writing` joins the stored audio.
"""

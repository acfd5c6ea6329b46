"""The pieces of `JournalSession`.

An item of OpenAI's Responses API is taken apart, and each piece is stored once:

- What was said goes in an entry's ordinary fields, where participants and search find it.
- Inline files go in the Library.
- Hidden reasoning goes in a block of the member's private state.
- What is left is the entry's `Shape`, which only its author reads. It says how to put the item together again.
"""

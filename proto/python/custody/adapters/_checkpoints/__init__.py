"""How `CustodySaver` keeps a LangGraph thread in one space of private state.

| Key | Record |
|---|---|
| `!g` | The thread's id. The record's version is the thread's generation. |
| `!n`, a space and the thread's id | Nothing. It is there if redaction changed the id in `!g`. |
| `!t` and a conversation's id | Nothing. The thread of this name is in that conversation. |
| `c`, a namespace's digest and a checkpoint's id | A checkpoint |
| The same, and a task's digest | Some of the task's writes |
| `pv`, `pl` or `pb`, and random letters | A part: a value, a run of a list's items, or a provider's block |

Checkpoints and writes are the roots. They refer to parts, which refer to other parts. These hold:

- A part never changes, and is stored no later than whatever refers to it. Only a block can vanish from under a root.
- A part's key is random. A digest of its text would let a reader confirm a guess at a redacted password.
- Every removal of a root starts a new generation, and every write names the generation in which its writer learned
  of the parts that it reuses. So no write refers to a part that is being removed.
- Every write gives the basis on which its run began. So no run stores again what has been taken away since.
"""

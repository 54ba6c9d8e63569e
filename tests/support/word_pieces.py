"""A WordPiece vocabulary as GGUF files spell it: a word's first piece is marked, and its later pieces are not."""

import gguf


def gguf_word_pieces(tokenizer):
    """The tokens of a `tokenizers.Tokenizer`, and their types."""
    special = tokenizer.get_added_tokens_decoder()
    tokens, types = [], []
    for index in range(tokenizer.get_vocab_size()):
        token = tokenizer.id_to_token(index)
        tokens.append(token if index in special else token[2:] if token.startswith("##") else "▁" + token)
        types.append(gguf.TokenType.CONTROL if index in special else gguf.TokenType.NORMAL)
    return tokens, types

from tests.bot.receipts.books import any_books, books, postgres_url

__all__ = ["any_books", "books", "postgres_url"]

"""The recipe that was approved for each repository."""

from bot.store.database import Session
from bot.store.tables import ApprovedRecipe, Json


async def get(session: Session, repo: str) -> ApprovedRecipe:
    return await session.get(ApprovedRecipe, repo.lower()) or ApprovedRecipe(repo=repo.lower())


async def remember(session: Session, repo: str, recipe: Json, run_id: str) -> None:
    session.add(row := await get(session, repo))
    row.recipe, row.run_id = recipe, run_id


async def withdraw(session: Session, repo: str) -> None:
    session.add(row := await get(session, repo))
    row.recipe, row.withdrawals = None, row.withdrawals + 1

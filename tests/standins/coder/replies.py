"""Coder's shape of ids and refusals."""

import json
import uuid

from aiohttp import web

REFUSALS = {
    400: web.HTTPBadRequest,
    401: web.HTTPUnauthorized,
    403: web.HTTPForbidden,
    404: web.HTTPNotFound,
    409: web.HTTPConflict,
    503: web.HTTPServiceUnavailable,
}


def new_id():
    return str(uuid.uuid4())


def refusal(status, message, **validations):
    body = {"message": message, "validations": [{"field": f, "detail": d} for f, d in validations.items()]}
    return REFUSALS[status](text=json.dumps(body), content_type="application/json")


def found(thing):
    if not thing:
        raise refusal(404, "Resource not found or you do not have access to this resource")
    return thing


async def fields(request, required=(), optional=()):
    """The JSON body. Stricter than Coder about unknown fields, which catches misspelt ones."""
    body = await request.json()
    wrong = {name: "required" for name in required if not body.get(name)}
    wrong |= dict.fromkeys(body.keys() - {*required, *optional}, "unknown field")
    if wrong:
        raise refusal(400, "Validation failed.", **wrong)
    return body

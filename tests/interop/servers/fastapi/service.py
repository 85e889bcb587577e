"""A FastAPI service as people write one, on the port given."""

import base64
import hashlib
import sys

import uvicorn
from fastapi import FastAPI, Header, HTTPException, Request
from fastapi.middleware.gzip import GZipMiddleware
from pydantic import BaseModel

app = FastAPI()
app.add_middleware(GZipMiddleware)


class Features(BaseModel):
    x: list[float]
    scale: float = 2


class Picture(BaseModel):
    image: str


@app.post("/predict")
def predict(features: Features):
    y = [features.scale * x + 1 for x in features.x]
    return {"y": y, "share": y[0] / sum(features.x), "top": {"label": f"c{y.index(max(y))}"}}


@app.post("/base64")
def from_base64(picture: Picture, authorization: str = Header("")):
    if authorization != "Bearer s3cr3t-key":
        raise HTTPException(401, f"unknown key {authorization}")
    return {"md5": hashlib.md5(base64.b64decode(picture.image)).hexdigest()}


@app.post("/raw")
async def from_body(request: Request):
    return hashlib.md5(await request.body()).hexdigest()


uvicorn.run(app, host="127.0.0.1", port=int(sys.argv[1]), log_level="critical")

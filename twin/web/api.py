"""The routes that the page uses."""

from typing import Annotated

from fastapi import APIRouter, Depends, HTTPException, Query, Request
from fastapi.responses import JSONResponse

from twin.web.running import RunningSite

router = APIRouter(prefix="/api")


def named_site(
    request: Request, site: Annotated[str | None, Query(description="Needed where there are several.")] = None
) -> RunningSite:
    sites: dict[str, RunningSite] = request.app.state.sites
    if site is None and len(sites) == 1:
        return next(iter(sites.values()))
    if site not in sites:
        raise HTTPException(404, f"Add site=NAME to the address, with one of: {', '.join(sites)}.")
    return sites[site]


NamedSite = Annotated[RunningSite, Depends(named_site)]


@router.get("/site")
def site(running: NamedSite) -> JSONResponse:
    return JSONResponse(running.feed.site())


@router.get("/update")
def update(running: NamedSite, since: int = 0, point: str | None = None) -> JSONResponse:
    return JSONResponse(running.feed.update(since, point))

"""The route behind the Fatigue view: each detail's fatigue, and the last day's crossings."""

from fastapi import APIRouter

from streams.times import DAY_NS
from twin.store.row_reader import to_indicators
from twin.views.assessment_tables import AssessmentSummary, TextTable
from twin.web.running import NamedSite

router = APIRouter(prefix="/api")


@router.get("/fatigue")
def fatigue(running: NamedSite) -> list[TextTable]:
    """The tables of fatigue and of the crossings in the day up to the newest data, as text."""
    store, summary = running.archive, AssessmentSummary()
    end_ns = (store.monitored_period() or (0, 0))[1]
    summary.add(to_indicators(store.indicators(end_ns - DAY_NS)))
    return summary.tables(store.site, " in the last day")

"""Will this prediction model work at the next hospital, on the next patient, next year?"""

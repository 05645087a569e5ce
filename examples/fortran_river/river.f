C     OXYGEN SAG BELOW AN OUTFALL (STREETER AND PHELPS), BY RUNGE-KUTTA.
C     READS THE CARDS IN RIVER.IN, AND WRITES A LISTING TO RIVER.OUT.
C       CARD 1  TITLE                                            (A60)
C       CARD 2  DECAY, REAERATION (1/DAY), LOAD, DEFICIT (MG/L)  (4F10.4)
C       CARD 3  STATIONS, DAYS BETWEEN THEM, SATURATION (MG/L)   (I5,2F10.4)
      PROGRAM RIVER
      IMPLICIT DOUBLE PRECISION (A-H,O-Z)
      CHARACTER*60 TITLE
      DIMENSION Y(2), Z(2), S1(2), S2(2), S3(2), S4(2)
      COMMON /RATES/ DECAY, REAER
      PARAMETER (NSTEP = 200)
      OPEN (1, FILE='RIVER.IN', STATUS='OLD')
      OPEN (2, FILE='RIVER.OUT')
      READ (1, '(A60)') TITLE
      READ (1, '(4F10.4)') DECAY, REAER, Y(1), Y(2)
      READ (1, '(I5,2F10.4)') NSTAT, DAYS, SATUR
      WRITE (*, *) 'RIVER VERSION 2.1 STARTING'
      WRITE (2, 900) TITLE, DECAY, REAER, Y(1), Y(2)
      IF (DECAY .LT. 0 .OR. REAER .LT. 0) THEN
         WRITE (2, *) 'ERROR 12: A RATE IS NEGATIVE'
         STOP
      END IF
      WRITE (2, 910)
      H = DAYS / NSTEP
      DO 60 ISTAT = 1, NSTAT
         DO 50 ISTEP = 1, NSTEP
            CALL SLOPE (Y, S1)
            DO 10 J = 1, 2
               Z(J) = Y(J) + H / 2 * S1(J)
   10       CONTINUE
            CALL SLOPE (Z, S2)
            DO 20 J = 1, 2
               Z(J) = Y(J) + H / 2 * S2(J)
   20       CONTINUE
            CALL SLOPE (Z, S3)
            DO 30 J = 1, 2
               Z(J) = Y(J) + H * S3(J)
   30       CONTINUE
            CALL SLOPE (Z, S4)
            DO 40 J = 1, 2
               Y(J) = Y(J) + H / 6 * (S1(J) + 2*S2(J) + 2*S3(J) + S4(J))
   40       CONTINUE
   50    CONTINUE
         WRITE (2, 920) ISTAT * DAYS, Y(1), SATUR - Y(2)
         WRITE (*, *) 'STATION', ISTAT, ' DONE'
   60 CONTINUE
      WRITE (2, 930) NSTAT * NSTEP
      WRITE (*, *) 'Normal termination'
  900 FORMAT (1X, 60('*') / 1X, A60 / 1X, 60('*') //
     &        ' INPUT AS READ' / 4F12.6 /)
  910 FORMAT (' PROFILE DOWNSTREAM' //
     &        5X, 'DAY', 13X, 'BOD', 10X, 'OXYGEN' /
     &        18X, '(MG/L)', 10X, '(MG/L)' / 1X, 39('-'))
  920 FORMAT (F8.2, 2D16.8)
  930 FORMAT (1X, 39('-') // ' STEPS TAKEN' / I8 //
     &        ' Normal termination')
      END

      SUBROUTINE SLOPE (Y, S)
      IMPLICIT DOUBLE PRECISION (A-H,O-Z)
      DIMENSION Y(2), S(2)
      COMMON /RATES/ DECAY, REAER
      S(1) = -DECAY * Y(1)
      S(2) = DECAY * Y(1) - REAER * Y(2)
      END
